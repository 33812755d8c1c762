"""Calls the network for the search, on a batch of views cut down to the remaining items."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from a3c.config.settings import Compilation
from a3c.kernels import kernel
from a3c.networks.attention import AttentionPolicy
from a3c.networks.compilation import Compiled
from a3c.search.problem import Problem, View
from a3c.stopwatch import Stopwatch

_BY_ITEM = ("items", "vectors", "places")
_NARROWEST = 6


class NetworkOutput(NamedTuple):
    """Holds the network's predictions for a batch of states."""

    logits: np.ndarray  # [B, N] -inf where illegal
    summaries: np.ndarray  # [B, S] of which the last is the expected objective
    results: np.ndarray | None  # [B] the expected result against a rival, if there is one


def view_of(problem: Problem, states: np.ndarray) -> View:
    """Observes the states. `remaining` includes every legal item, and is empty once none is."""
    view = problem.observe(states)
    legal = view["legal"]
    remaining = (
        (view["remaining"] | legal) & legal.any(axis=1, keepdims=True)
        if "remaining" in view
        else legal
    )
    return view | {"remaining": remaining}


def as_observation(view: View) -> View:
    """Converts a view to the float32 observation that the policy takes."""
    return {
        key: part.astype(np.float32, copy=False) for key, part in view.items() if key != "legal"
    }


class SearchNetwork:
    """Runs an attention policy on the remaining items only, which is faster as games go on."""

    def __init__(
        self, policy: AttentionPolicy, compilation: Compilation, stopwatch: Stopwatch | None = None
    ) -> None:
        self.policy = policy
        self._run = Compiled(self._infer, compilation)
        self.stopwatch = stopwatch or Stopwatch()

    def __call__(
        self, view: View, rivals: np.ndarray | None = None, is_first: np.ndarray | None = None
    ) -> NetworkOutput:
        """Evaluates the views. With `is_first`, it also predicts results against `rivals`.

        `rivals` are summaries. Without them, the second half of the views are the rivals of the
        first.
        """
        chosen, present = _list_remaining(view["remaining"])
        packed = as_observation({key: part for key, part in view.items() if key != "remaining"})
        packed |= {key: _gather(packed[key], chosen) for key in _BY_ITEM if key in packed}
        first = None if is_first is None else is_first.astype(np.float32)
        self.stopwatch.lap("problem")
        logits, summaries, *results = self._run(packed | {"remaining": present}, rivals, first)
        self.stopwatch.lap("policy")
        if not (np.isfinite(logits).all() and np.isfinite(summaries).all()):
            raise FloatingPointError("the network's output is not finite. Is the problem's view?")
        return NetworkOutput(
            _scatter(logits, chosen, view["legal"]), summaries, results[0] if results else None
        )

    def _infer(
        self, view: View, rivals: tf.Tensor | None, is_first: tf.Tensor | None
    ) -> list[tf.Tensor]:
        logits, summaries = self.policy.assess(view)
        if is_first is None:
            return [logits, summaries]
        pair = tf.split(summaries, 2) if rivals is None else (summaries, rivals)
        return [logits, summaries, self.policy.compare(pair[0], pair[1], is_first)]


@kernel
def _rounded_up(count: int, total: int) -> int:
    """Rounds a count of items up to one of a few widths, since each width is compiled anew."""
    width = total
    while 2 * width // 3 >= max(count, _NARROWEST):
        width = 2 * width // 3
    return width


@kernel
def _list_remaining(remaining: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    width = _rounded_up(remaining.sum(axis=1).max(), remaining.shape[1])
    chosen = np.full((len(remaining), width), -1)
    for row in range(len(remaining)):
        count = 0
        for item in range(remaining.shape[1]):
            if remaining[row, item]:
                chosen[row, count] = item
                count += 1
    return chosen, (chosen >= 0).astype(np.float32)


@kernel
def _gather(items: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    packed = np.zeros((*chosen.shape, items.shape[2]), np.float32)
    for row, place in np.ndindex(chosen.shape):
        if chosen[row, place] >= 0:
            for feature in range(items.shape[2]):
                packed[row, place, feature] = items[row, chosen[row, place], feature]
    return packed


@kernel
def _scatter(logits: np.ndarray, chosen: np.ndarray, legal: np.ndarray) -> np.ndarray:
    spread = np.full(legal.shape, -np.inf, np.float32)
    for row, place in np.ndindex(chosen.shape):
        item = chosen[row, place]
        if item >= 0 and legal[row, item]:
            spread[row, item] = logits[row, place]
    return spread
