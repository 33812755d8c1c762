"""Converts rollouts to and from the named arrays that actors send, and checks those arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete

from a3c import spaces
from a3c.actions import ActionLayout
from a3c.actors.wire import Arrays, BadMessage
from a3c.rollout import Rollout, needs_final

_FLAGS = ("starts", "terminated", "truncated", "valid")
_NUMBERS = ("log_probs", "values", "next_values", "rewards")
_PLAIN_FIELDS = (*_FLAGS, *_NUMBERS, "states", "masks", "next_masks", "used")
_LARGEST = 1e15  # whose square, summed over a batch, is still a float32
_MOST_SEQUENCES = 2**16  # in one message; each takes about 2 kB beside its data
_EXTRA = "extras."
# On the wire, these have a row for each step that `needs_final`. Elsewhere they are
# [T, B, ...], so that they can be cut as the other arrays are.
_FINAL = "final_observations."
_TRUE_UNLESS_GIVEN = ("valid", "masks", "next_masks", "used")
_TRUE_IN_PADDING = ("terminated", "masks", "next_masks", "used")


class _Field(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...] = ()  # of one step
    low: np.ndarray | int = 0
    options: np.ndarray | None = None  # for a choice, the number of values from `low` on


def to_steps(rollout: Rollout, returns: np.ndarray) -> Arrays:
    """Returns a rollout as named arrays. `returns` come from `RunningReturns`."""
    seen, last = spaces.flatten(rollout.observations), spaces.flatten(rollout.last_observations)
    steps = {f"observations.{i}": np.concatenate([a, last[i][None]]) for i, a in enumerate(seen)}
    steps |= {f"actions.{i}": leaf for i, leaf in enumerate(spaces.flatten(rollout.actions))}
    for name in _PLAIN_FIELDS:
        if (array := getattr(rollout, name)) is not None:
            steps[name] = array
    if rollout.final_observations is not None and rollout.has_final.any():
        following = spaces.flatten(rollout.next_observations)
        steps |= {f"{_FINAL}{i}": leaf for i, leaf in enumerate(following)}
    steps |= {_EXTRA + name: array for name, array in rollout.extras.items()}
    return steps | {"returns": returns.astype(np.float32)}


def for_sending(steps: Arrays, space: Space) -> Arrays:
    """Returns the steps as the wire has them."""
    kept = _has_final(steps, space)
    return {n: a[kept] if n.startswith(_FINAL) else a for n, a in steps.items()}


def length_of(steps: Arrays) -> int:
    """Returns the number of time steps."""
    return len(steps["rewards"])


def size_of(steps: Arrays) -> int:
    """Returns the number of bytes in all the arrays."""
    return sum(array.nbytes for array in steps.values())


def window(steps: Arrays, start: int, stop: int, columns: int | slice = slice(None)) -> Arrays:
    """Returns the steps from `start` to `stop`, with one more observation."""
    return {name: a[start : stop + _is_observation(name), columns] for name, a in steps.items()}


def cut(steps: Arrays, length: int) -> Iterator[Arrays]:
    """Yields each environment's steps as [length, ...] sequences, except wholly invalid ones."""
    for start in range(0, length_of(steps), length):
        for column in np.flatnonzero(steps["valid"][start : start + length].any(axis=0)).tolist():
            sequence = window(steps, start, start + length, column)
            yield sequence if length_of(sequence) == length else _padded(sequence, length)


def check_can_cut(steps: Arrays, length: int, max_bytes: int) -> None:
    """Refuses steps of which `cut` would make too many sequences, or too much padding."""
    count, width = steps["rewards"].shape
    if math.ceil(count / length) * width > _MOST_SEQUENCES:
        raise BadMessage(f"it holds over {_MOST_SEQUENCES:,} sequences", "oversized")
    step_bytes = sum(array[0].nbytes for name, array in steps.items() if _FINAL not in name)
    if step_bytes * (-count % length) > max_bytes:
        raise BadMessage("it is too short and wide to pad", "oversized")


def _padded(sequence: Arrays, length: int) -> Arrays:
    real, padded = length_of(sequence), {}
    for name, array in sequence.items():
        shape = (length + _is_observation(name), *array.shape[1:])
        padded[name] = np.full(shape, name in _TRUE_IN_PADDING, array.dtype)
        padded[name][: len(array)] = array
    # No return reaches into the padding: it ends on `next_values`, as at a time limit.
    padded["truncated"][real - 1] |= ~padded["terminated"][real - 1]
    return padded


def _has_final(steps: Arrays, space: Space) -> np.ndarray:
    return needs_final(space, steps["terminated"], steps["truncated"])


def _is_observation(name: str) -> bool:
    return name.startswith("observations")


class StepFormat:
    """Describes the arrays in the rollouts of one policy."""

    def __init__(
        self,
        observation_space: Space,
        layout: ActionLayout,
        state_size: int,
        extras: Mapping[str, tuple[int, ...]],
        *,
        is_for_replay: bool = False,
    ) -> None:
        self._space, self._layout = observation_space, layout
        self._extras = ["returns", *(_EXTRA + name for name in extras)]
        self._is_for_replay = is_for_replay
        self._finals: dict[str, str] = {}  # with the names of their observations
        flag, number = np.dtype(bool), np.dtype(np.float32)
        self._fields = dict.fromkeys(_FLAGS, _Field(flag))
        self._fields |= dict.fromkeys((*_NUMBERS, "returns"), _Field(number))
        self._fields |= {_EXTRA + name: _Field(number, shape) for name, shape in extras.items()}
        self._fields["states"] = _Field(number, (state_size,))
        self._fields["masks"] = self._fields["next_masks"] = _Field(flag, (layout.num_logits,))
        self._fields["used"] = _Field(flag, (layout.num_components,))
        for i, leaf in enumerate(spaces.leaves(observation_space)):
            count = None
            if isinstance(leaf, Discrete | MultiDiscrete):
                count = np.asarray(leaf.n if isinstance(leaf, Discrete) else leaf.nvec)
            dtype, low = spaces.zeros(leaf).dtype, getattr(leaf, "start", 0)
            self._fields[f"observations.{i}"] = _Field(dtype, leaf.shape, low, count)
            self._finals[f"{_FINAL}{i}"] = f"observations.{i}"
        for i, (head, zero) in enumerate(zip(layout.leaves, layout.zeros(), strict=True)):
            count = None if head.is_continuous else np.reshape(head.sizes, zero.shape)
            self._fields[f"actions.{i}"] = _Field(zero.dtype, zero.shape, 0, count)

    def checked(self, steps: Arrays) -> Arrays:
        """Checks the steps, and fills in the optional arrays except `returns`, or raises."""
        if unknown := steps.keys() - self._fields.keys() - self._finals.keys():
            raise BadMessage(f"{min(unknown)!r} is no array of a rollout")
        if "rewards" not in steps or steps["rewards"].ndim != 2 or not steps["rewards"].size:
            raise BadMessage("it needs rewards of shape [T, B]")
        length, width = steps["rewards"].shape
        for name, array in steps.items():
            field = self._fields[self._finals.get(name, name)]
            rows = (
                array.shape[:1] if name in self._finals else (length + _is_observation(name), width)
            )
            shape = (*rows, *field.shape)
            if (array.dtype, array.shape) != (field.dtype, shape):
                given = f"{array.dtype.name}{list(array.shape)}"
                raise BadMessage(f"{name} is {given}, and not {field.dtype}{list(shape)}")
            is_float = array.dtype.kind == "f"
            if is_float and max(array.max(initial=0), -array.min(initial=0)) > _LARGEST:
                raise BadMessage(f"{name} is too large to train on", "non_finite")
            if field.options is not None and np.any(
                (array < field.low) | (array - field.options >= field.low)
            ):
                raise BadMessage(f"{name} is outside its space")

        if self._is_for_replay and "masks" in steps and "next_masks" not in steps:
            raise BadMessage("it has masks, so this algorithm needs next_masks too")
        steps = dict(steps)
        for name in self._fields.keys() - steps.keys() - {"returns"}:
            field = self._fields[name]
            if name not in _TRUE_UNLESS_GIVEN and 0 not in field.shape:
                raise BadMessage(f"it has no {name}")
            steps[name] = np.broadcast_to(field.dtype.type(1), (length, width, *field.shape))
        self._check_legal(steps)
        return steps | {name: self._with_a_row_for_each_step(steps, name) for name in self._finals}

    def to_rollout(self, sequences: Sequence[Arrays], version: int) -> Rollout:
        """Stacks sequences into a [T, B, ...] rollout."""
        batch: dict[str, Any] = {
            name: np.stack([s[name] for s in sequences], axis=1) for name in self._fields
        }
        observations = [array for name, array in batch.items() if _is_observation(name)]
        actions = [array for name, array in batch.items() if name.startswith("actions")]
        extras = {name.removeprefix(_EXTRA): batch[name] for name in self._extras}
        finals = None
        if (places := np.argwhere(_has_final(batch, self._space))).size:
            leaves = [np.stack([sequences[b][name][t] for t, b in places]) for name in self._finals]
            finals = spaces.nest(self._space, leaves)
        return Rollout(
            final_observations=finals,
            observations=spaces.nest(self._space, [leaf[:-1] for leaf in observations]),
            last_observations=spaces.nest(self._space, [leaf[-1] for leaf in observations]),
            actions=self._layout.nest(actions),
            version=version,
            extras=extras,
            **{name: batch[name] for name in _PLAIN_FIELDS},
        )

    def _with_a_row_for_each_step(self, steps: Arrays, name: str) -> np.ndarray:
        """Returns the observations that followed the steps, with the final ones in their places."""
        observations, kept = steps[self._finals[name]], _has_final(steps, self._space)
        if not (kept.any() or name in steps):
            return observations[1:]
        if name not in steps and self._is_for_replay:
            raise BadMessage(f"an episode has ended, so this algorithm needs {name}")
        finals = steps[name] if name in steps else observations[:-1][kept]
        if finals.shape[:1] != (count := np.count_nonzero(kept),):
            raise BadMessage(f"{name} should have {count} rows, one for each episode that needs it")
        following = observations[1:].copy()
        following[kept] = finals
        return following

    def _check_legal(self, steps: Arrays) -> None:
        """Refuses a masked action, whose log-probability of -1e9 would swamp a gradient."""
        for i, head in enumerate(self._layout.leaves):
            if not head.is_continuous:
                chosen = steps[f"actions.{i}"].reshape(*steps["valid"].shape, -1)
                places = head.logits.start + np.cumsum([0, *head.sizes[:-1]]) + chosen
                if not np.take_along_axis(steps["masks"], places, axis=-1)[steps["valid"]].all():
                    raise BadMessage(f"actions.{i} has one that its mask forbids")
