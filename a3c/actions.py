"""Lays out any action space along two flat axes: one of logits and masks, one of components.

A component is one scalar of an action. A discrete one has a logit for each option, and a
continuous one a single logit, its mean.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.spaces import Nest, nest, parts

_UNBOUNDED = 1e18  # a bound past this, such as the largest value of its type, is no bound
LOG_STD_RANGE = (-20.0, 2.0)  # of a squashed Gaussian
NEARLY_ONE = 1 - 2.0**-20  # the largest squashed sample whose inverse is taken


@dataclass(frozen=True)
class ActionLeaf:
    """Locates one Discrete, MultiDiscrete, MultiBinary or Box of an action space on the axes."""

    name: str
    space: Any
    sizes: list[int]  # each component's number of logits
    logits: slice
    components: slice

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.space, spaces.Box)

    @property
    def is_bounded(self) -> bool:
        """Says whether it is a Box with a lowest and a highest value for every component."""
        return self.is_continuous and bool(np.abs(self.bounds()).max() < _UNBOUNDED)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the lowest and highest value of each component of a Box."""
        return self.space.low.ravel().astype(float), self.space.high.ravel().astype(float)

    def center_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns what maps each sample into the space, as `center + radius * sample`."""
        if not self.is_continuous:
            ones = np.ones(len(self.sizes), int)
            return ones * np.ravel(getattr(self.space, "start", 0)), ones
        low, high = self.bounds()
        has_low, has_high = low > -_UNBOUNDED, high < _UNBOUNDED
        start = np.where(has_low, low, np.where(has_high, high - 2, -1))
        stop = np.where(has_high, high, start + 2)
        return (start + stop) / 2, (stop - start) / 2


@dataclass(frozen=True, kw_only=True)
class Exploration:
    """Says how actions are chosen in training. By default, they are sampled from the policy.

    Attributes:
        greedy: Take the likeliest action in place of a sample.
        epsilon: The probability of a uniformly random legal action in place of either. It is a
            number, or an array with one for each environment.
        noise: The standard deviation of Gaussian noise that is added to each continuous action
            that is not random, on a scale where its bounds are ±1.
    """

    greedy: bool = False
    epsilon: float | np.ndarray = 0.0
    noise: float = 0.0

    def epsilons(self, num_envs: int) -> np.ndarray:
        return np.full(num_envs, self.epsilon, np.float32)


class Decision(NamedTuple):
    """Holds the actions of one step, and what the policy computed with them."""

    actions: Nest  # [B, ...] for the environments
    samples: list[np.ndarray]  # [B, ...] each leaf's actions, as the distribution sampled them
    log_probs: np.ndarray  # [B, num_components]
    values: np.ndarray  # [B]
    state: np.ndarray  # [B, S]


class ActionLayout:
    """Holds the leaves and heads of an action space, and flattens masks to match them."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.leaves: list[ActionLeaf] = []
        self.num_logits = self.num_components = 0
        for name, part in _named_leaves(space):
            sizes = _sizes(part)
            logits = slice(self.num_logits, self.num_logits + sum(sizes))
            components = slice(self.num_components, self.num_components + len(sizes))
            self.leaves.append(ActionLeaf(name, part, sizes, logits, components))
            self.num_logits, self.num_components = logits.stop, components.stop

        # A head is a leaf, or one entry of a MultiDiscrete.
        self.heads: dict[str, slice] = {}
        for leaf in self.leaves:
            if isinstance(leaf.space, spaces.MultiDiscrete):
                for entry, at in enumerate(range(leaf.components.start, leaf.components.stop)):
                    self.heads[f"{leaf.name}/{entry}"] = slice(at, at + 1)
            else:
                self.heads[leaf.name] = leaf.components

        sizes = [size for leaf in self.leaves for size in leaf.sizes]
        self._first_logits = np.cumsum([0, *sizes[:-1]])
        self.is_continuous = np.array([f.is_continuous for f in self.leaves for _ in f.sizes])

    def nest(self, values: list[Any]) -> Nest:
        """Nests one value for each leaf as the space is nested."""
        if self.leaves[0].space is self.space:  # the usual case, and run at every step
            return values[0]
        return nest(self.space, values)

    def zeros(self, *leading: int) -> list[np.ndarray]:
        """Allocates an array for each leaf's actions, in the form that the policy samples."""
        return [
            np.zeros((*leading, *leaf.space.shape), np.float32 if leaf.is_continuous else np.int32)
            for leaf in self.leaves
        ]

    def random_actions(self, masks: np.ndarray, rng: np.random.Generator) -> Nest:
        """Returns [B, ...] uniformly random members of the space, within [B, num_logits] masks."""
        actions = []
        for leaf in self.leaves:
            legal, (center, radius) = masks[:, leaf.logits], leaf.center_and_radius()
            draws = rng.random(legal.shape)
            if leaf.is_continuous:
                values = np.clip((center + radius * (2 * draws - 1)) * legal, *leaf.bounds())
            else:
                options = np.split(draws + legal, np.cumsum(leaf.sizes)[:-1], axis=1)
                values = center + np.stack([part.argmax(axis=1) for part in options], axis=1)
            actions.append(values.reshape(-1, *leaf.space.shape).astype(leaf.space.dtype))
        return self.nest(actions)

    def flat_mask(self, mask: Any) -> np.ndarray:
        """Converts one environment's `action_mask`, in any of its forms, to [num_logits]."""
        return self._flatten(mask, self.num_logits, _leaf_mask)

    def flat_usage(self, used: Any) -> np.ndarray:
        """Converts one environment's `action_used` to [num_components]."""
        return self._flatten(used, self.num_components, _leaf_usage)

    def find_empty_mask(self, masks: np.ndarray) -> tuple[int, str] | None:
        """Returns the first row of [B, num_logits] with no legal option, and an error text."""
        is_open = np.logical_or.reduceat(masks, self._first_logits, axis=1) | self.is_continuous
        if is_open.all():
            return None
        row, component = np.argwhere(~is_open)[0].tolist()
        head = next(name for name, span in self.heads.items() if component < span.stop)
        return row, "allows no action" if len(self.heads) == 1 else f"allows nothing for {head}"

    def _flatten(
        self, value: Any, size: int, read: Callable[[ActionLeaf, Any], np.ndarray]
    ) -> np.ndarray:
        if (flat := _as_flags(value)) is not None and flat.shape == (size,):
            return flat
        pairs = zip(self.leaves, _split(self.space, value), strict=True)
        return np.concatenate([read(leaf, part) for leaf, part in pairs])


def _named_leaves(space: Space, name: str = "") -> Iterator[tuple[str, Space]]:
    if not parts(space):
        yield name or "action", space
    for key, part in parts(space).items():
        yield from _named_leaves(part, f"{name}/{key}" if name else str(key))


def _sizes(space: Any) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [2 if isinstance(space, spaces.MultiBinary) else 1] * math.prod(space.shape)


def _split(space: Space, value: Any) -> Iterator[Any]:
    """Yields each leaf's part of a nested value, or None where it is left out."""
    inner = parts(space)
    if not inner:
        yield value
        return
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple | list | np.ndarray):
        value = dict(enumerate(value)) if len(value) == len(inner) else value
    if value is None:
        value = {}
    if not (isinstance(value, Mapping) and value.keys() <= inner.keys()):
        given = f"the keys {list(value)}" if isinstance(value, Mapping) else _describe(value)
        raise ValueError(f"has {given}, but the action's parts are {list(inner)}")
    for key, part in inner.items():
        yield from _split(part, value.get(key))


def _leaf_mask(leaf: ActionLeaf, value: Any) -> np.ndarray:
    total, shape = sum(leaf.sizes), leaf.space.shape
    if value is None:
        return np.ones(total, bool)
    mask = _as_flags(value)
    if mask is None:
        if not isinstance(value, Mapping) and list(map(np.size, value)) == leaf.sizes:
            return np.concatenate(value).astype(bool)  # an array for each entry
    elif isinstance(leaf.space, spaces.MultiBinary) and mask.shape == shape:
        return np.stack([np.ones_like(mask), mask], axis=-1).ravel()  # off is always legal
    elif mask.size == total and mask.shape in ((total,), shape, (*shape, max(leaf.sizes))):
        return mask.ravel()
    raise ValueError(f"has {_describe(value)} for {leaf.space}, which needs {total} entries")


def _leaf_usage(leaf: ActionLeaf, value: Any) -> np.ndarray:
    used = _as_flags(True if value is None else value)
    if used is None or used.shape not in ((), leaf.space.shape):
        raise ValueError(f"has {_describe(value)} for {leaf.space}: give one flag, or its shape")
    return np.broadcast_to(used, leaf.space.shape).ravel()


def _as_flags(value: Any) -> np.ndarray | None:
    """Converts a value to a boolean array. Returns None if it is nested or ragged."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return None if array.dtype.hasobject else array.astype(bool)


def _describe(value: Any) -> str:
    flags = _as_flags(value)
    return f"a ragged {type(value).__name__}" if flags is None else f"shape {flags.shape}"
