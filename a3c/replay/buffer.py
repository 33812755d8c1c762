"""Defines the replay buffer of every algorithm that learns from earlier steps."""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from logbook import Logger

from a3c import spaces
from a3c.errors import InputError
from a3c.replay.files import DAMAGE, open_arrays, save_arrays
from a3c.replay.steps import NEXT, Arrays, StepRing
from a3c.rollout import RewardScaling, Rollout
from a3c.spaces import Nest

if TYPE_CHECKING:
    from a3c.replay.priorities import SumTree

log = Logger(__name__)

Batch = dict[str, Nest]

_FLAGS = ("starts", "terminated", "truncated", "valid")
_LEAST_ERROR = 1e-6  # so that every step can be drawn again
_BYTES_AT_ONCE = 2**20  # in refilling from a file
_PRIORITIES, _EXPONENT, _TOP = (f"priorities/{name}" for name in ("steps", "exponent", "top"))


class ReplayBuffer:
    """Keeps the newest `capacity` steps of a worker's rollouts, and samples transitions from them.

    An observation is stored once, though it also follows the step before. Frames that successive
    observations share, as stacks along their first axis, are stored once too.

    Args:
        capacity: The number of steps, summed over all environments unless `per_environment`.
        priority_exponent: Above 0, a step is drawn in proportion to this power of its last error
            (Schaul et al. 2016, arXiv:1511.05952). Report the errors to `set_errors`.
        per_environment: Keep `capacity` steps of each environment.
    """

    def __init__(
        self, capacity: int, *, priority_exponent: float = 0.0, per_environment: bool = False
    ) -> None:
        if capacity < 1 or priority_exponent < 0:
            raise InputError("a replay buffer needs a capacity, and an exponent of at least 0")
        self._capacity, self._is_per_environment = capacity, per_environment
        self._exponent, self._top_priority = priority_exponent, 1.0
        self.steps = StepRing(0, 0)  # sized by the first steps
        self._restored: tuple[StepRing, np.ndarray | None] | None = None  # still in their file
        self._num_valid = 0
        self._tree: SumTree | None = None
        self._structures: dict[str, Nest] = {}
        self.scaling: RewardScaling | None = None

    def __len__(self) -> int:
        """Returns the number of steps that can be drawn."""
        return self._num_valid

    @property
    def is_full(self) -> bool:
        """Whether new steps replace the oldest."""
        return 0 < len(self.steps) == self.steps.length

    def add(self, rollout: Rollout) -> None:
        """Stores a rollout's steps, in place of the oldest once the buffer is full.

        Args:
            rollout: The steps that follow the last that were added, of as many environments.
        """
        self.scaling = rollout.extras.get("scaled")  # which will have changed by the next sample
        steps = {name: getattr(rollout, name) for name in (*_FLAGS, "states")}
        steps["rewards"] = self.scaling.raw_rewards if self.scaling else rollout.rewards
        for name in ("observations", NEXT + "observations", "actions"):
            leaves = spaces.flatten(nested := getattr(rollout, name))
            steps |= {f"{name}.{index}": leaf for index, leaf in enumerate(leaves)}
            self._structures[name] = nested
        for name in ("masks", NEXT + "masks", "used"):
            if (flags := getattr(rollout, name)) is not None:
                steps["not_" + name] = ~flags  # an environment may begin to give them at any time
        if rollout.new_steps is not None:  # actors' sequences do not follow on from each other
            steps["truncated"] = rollout.truncated.copy()
            steps["truncated"][-1] = True
        self.append(steps)

    def append(self, steps: Arrays, priorities: np.ndarray | None = None) -> None:
        """Stores arrays that are not a rollout's.

        Args:
            steps: `[T, B, ...]` arrays under any names, one of which is "valid".
            priorities: `[T, B]` By default, the highest so far.
        """
        if not self.steps.width:
            self._allocate(steps["valid"].shape[1])
        ring, valid = self.steps, steps["valid"][-self.steps.length :]
        if (dropped := len(ring) + len(valid) - ring.length) > 0:
            self._num_valid -= int(ring.arrays["valid"][ring.rows(np.arange(dropped))].sum())
        self._num_valid += int(valid.sum())
        rows = ring.append(steps)
        if self._tree:
            places = rows[:, np.newaxis] * ring.width + np.arange(ring.width)
            self._tree.set(
                places, valid * (self._top_priority if priorities is None else priorities)
            )

    def sample(
        self,
        count: int | tuple[int, int],
        rng: np.random.Generator,
        *,
        discount: float,
        n_steps: int = 1,
    ) -> Batch:
        """Draws `count` transitions of `n_steps` steps, or fewer where an episode or the data ends.

        The target of a value is `rewards + discounts * value(next_observations)`.

        Args:
            count: The number of transitions, or (K, N) for a stack of K batches of N.
            rng: The generator to draw with, such as an algorithm's `rng`.
            discount: The discount factor.
            n_steps: The most rewards that a transition sums.

        Returns:
            `[count, ...]` arrays by key. Masks and flags are None where the rollouts' are.

                - "observations", "actions", "masks", "used": of the first step
                - "rewards": their discounted sum
                - "next_observations", "next_masks": those that follow the last step
                - "next_used": of the step after the last, or of the last if none follows it
                - "discounts": `discount` to the power of the steps, or 0 after a termination
                - with priorities, "places" for `set_errors`, and "probabilities" over their least
        """
        if not (len(self) and self._structures):
            raise InputError("the replay buffer cannot be sampled before a rollout is added")
        ages, envs, batch = self._draw(np.atleast_1d(count).tolist(), rng)
        return batch | self._transitions(ages, envs, rng, discount, n_steps)

    def _transitions(
        self,
        ages: np.ndarray,
        envs: np.ndarray,
        rng: np.random.Generator,
        discount: float,
        n_steps: int | np.ndarray,
    ) -> Batch:
        ring, batch, longest = self.steps, {}, int(np.max(n_steps))
        ahead = np.add.outer(np.arange(longest), ages)
        window = self.read(["rewards", *_FLAGS], ahead, envs)
        happened = (ahead < np.minimum(len(ring), ages + n_steps)) & window["valid"]
        ended = window["terminated"] | window["truncated"]
        happened[1:] &= ~ended[:-1] & ~window["starts"][1:]
        happened = np.logical_and.accumulate(happened)
        lengths = happened.sum(axis=0)
        powers = np.float32(discount) ** np.arange(longest + 1, dtype=np.float32)
        batch["rewards"] = np.tensordot(powers[:-1], window["rewards"] * happened, 1)
        batch["discounts"] = powers[lengths] * ~(window["terminated"] & happened).any(axis=0)
        batch |= self.read(["observations", "actions", "masks", "used"], ages, envs)
        last = ages + lengths - 1
        batch |= self.read([NEXT + "observations", NEXT + "masks"], last, envs)
        if batch["used"] is not None:
            last += (last + 1 < len(ring)) & ~(ended & happened).any(axis=0)
        return batch | {NEXT + "used": self.read(["used"], last, envs)["used"]}

    def set_errors(self, places: np.ndarray, errors: np.ndarray) -> None:
        """Sets the priorities of the last sample. A new step gets the highest so far.

        Args:
            places: `[count]` The sample's "places".
            errors: `[count]` The error of each transition, of either sign.
        """
        assert self._tree
        priorities = (np.abs(errors) + _LEAST_ERROR) ** self._exponent
        self._top_priority = max(self._top_priority, float(priorities.max()))
        self._tree.set(places, priorities)

    def read(self, names: Iterable[str], ages: np.ndarray, envs: np.ndarray) -> Batch:
        """Returns fields of the rollouts that were added.

        Args:
            names: Fields of `Rollout`.
            ages: Indices of steps, where 0 is an environment's oldest.
            envs: Indices of environments, which broadcast with `ages` to the arrays' first axes.
        """
        ring, batch = self.steps, {}
        for name in names:
            if name in self._structures:
                count = len(spaces.flatten(structure := self._structures[name]))
                leaves = ring.read([f"{name}.{index}" for index in range(count)], ages, envs)
                batch[name] = spaces.nest_like(structure, leaves.values())
            elif name in ring.arrays:
                batch |= ring.read([name], ages, envs)
            elif "not_" + name in ring.arrays:
                batch[name] = ~ring.read(["not_" + name], ages, envs)["not_" + name]
            else:
                batch[name] = None
        if self.scaling and "rewards" in batch:
            batch["rewards"] = self.scaling.apply(batch["rewards"])
        return batch

    def save(self, path: Path) -> None:
        """Writes the steps and their priorities to a file.

        Args:
            path: An .npz file, which is replaced only once the new one is whole.
        """
        if not len(ring := self.steps):
            return
        arrays = ring.to_arrays()
        if self._tree:
            priorities = self._tree.priorities.reshape(ring.length, ring.width)
            own = {
                _PRIORITIES: priorities[ring.rows(np.arange(len(ring)))],
                _EXPONENT: np.array(self._exponent),
                _TOP: np.array(self._top_priority),
            }
            arrays = itertools.chain(arrays, own.items())
        save_arrays(path, arrays)

    def restore(self, path: Path) -> None:
        """Puts the steps that `save` wrote before those that are added next.

        Args:
            path: Its file. If that is missing or damaged, the buffer stays empty.
        """
        if not path.exists():
            return
        try:
            arrays, priorities = open_arrays(path), None
            if self._exponent and _PRIORITIES in arrays:
                power = self._exponent / arrays[_EXPONENT][...]
                priorities = arrays[_PRIORITIES][...] ** power
                self._top_priority = float(arrays[_TOP][...] ** power)
            steps = {
                name: one for name, one in arrays.items() if not name.startswith("priorities/")
            }
            self._restored = StepRing.from_arrays(steps), priorities
        except DAMAGE:
            log.warning("{} is damaged, so the replay buffer starts empty", path)

    def _draw(
        self, shape: list[int], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, Batch]:
        ring = self.steps
        if self._tree:
            # Dealt out in turn, so that each batch of a stack spans the whole range of priority.
            places = self._tree.draw(math.prod(shape), rng).reshape(shape[::-1]).T.copy()
            (rows, envs), priorities = np.divmod(places, ring.width), self._tree.priorities[places]
            relative = (priorities / priorities.min(axis=-1, keepdims=True)).astype(np.float32)
            ages = (rows - ring.rows(np.array(0))) % ring.length
            return ages, envs, {"places": places, "probabilities": relative}
        size = len(ring) * ring.width
        ages, envs = np.divmod(rng.integers(size, size=shape), ring.width)
        while len(self) < size and (bad := ~ring.arrays["valid"][ring.rows(ages), envs]).any():
            ages[bad], envs[bad] = np.divmod(rng.integers(size, size=bad.sum()), ring.width)
        return ages, envs, {}

    def _allocate(self, width: int) -> None:
        length = self._capacity if self._is_per_environment else math.ceil(self._capacity / width)
        self.steps = StepRing(length, width)
        if self._exponent:
            from a3c.replay.priorities import SumTree  # with Numba, which a config's check spares

            self._tree = SumTree(length * width)
        if earlier := self._restored:
            self._restored = None
            self._refill(*earlier)

    def _refill(self, earlier: StepRing, priorities: np.ndarray | None) -> None:
        """Lays the earlier environments' newest steps end to end, and deals them out in pieces."""
        ring = self.steps
        kept = min(len(earlier), math.ceil(ring.length * ring.width / earlier.width))  # of each
        total = kept * earlier.width
        length = min(ring.length, math.ceil(total / ring.width))
        firsts = total - length * np.arange(ring.width, 0, -1)  # below 0, a step is padding
        one_step = earlier.read(earlier.arrays, np.zeros(1, int), np.zeros(1, int))
        row_bytes = ring.width * sum(array.nbytes for array in one_step.values())
        at_once = math.ceil(_BYTES_AT_ONCE / row_bytes)
        for start in range(0, length, at_once):
            times = np.arange(start, min(length, start + at_once))[:, np.newaxis]
            envs, ages = np.divmod(np.maximum(firsts + times, 0), kept)
            ages += len(earlier) - kept
            steps = earlier.read(earlier.arrays, ages, envs)
            steps["valid"] &= firsts + times >= 0
            if "truncated" in steps:
                steps["truncated"] |= (ages == len(earlier) - 1) | (times == length - 1)
            self.append(steps, None if priorities is None else priorities[ages, envs])
