"""Defines what the search needs of a planning problem."""

from typing import Any, Protocol

import numpy as np

from a3c.errors import InputError

View = dict[str, np.ndarray]
_MOST_MOVES = 10_000


class Problem(Protocol):
    """Steps a batch of state machines in which each move picks one of N items.

    A state is one array that also holds its instance. No method may change the states it is given.
    """

    def generate(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Returns the first states of `count` new instances."""

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Returns the states after one legal move each."""

    def objective(self, states: np.ndarray) -> np.ndarray:
        """Returns the [B] objectives of the moves so far. The final one is to be minimised."""

    def observe(self, states: np.ndarray) -> View:
        """Returns the network's input, in numbers of about 1 at any instance size and scale.

        legal: [B, N] flags. A state with none is finished.
        items: [B, N, F]
        estimate: [B, 1] a guess at the final objective, which the network corrects. It may be in
            any unit that an instance keeps throughout, and must be exact in a finished state.
        remaining: optionally, [B, N] flags for the items to attend to, besides the legal ones.
        context: optionally, [B, C].
        places: optionally, [B, N, K]. Items that are near each other attend to each other more.
        vectors: optionally, [B, N, 2V] pairs that mean the same if all are turned or mirrored.
        """


def problem_of(env: Any) -> Problem:
    if not hasattr(env.unwrapped, "problem"):
        raise InputError("env.id must be a planning problem, such as TSP-v0")
    return env.unwrapped.problem


def is_finished(view: View) -> np.ndarray:
    return np.count_nonzero(view["legal"], axis=-1) == 0


def advance(problem: Problem, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Makes one move in each state. States with a negative action stay as they are."""
    moves = actions >= 0
    if moves.all():
        return problem.step(states, actions)
    following = states.copy()
    if moves.any():
        following[moves] = problem.step(states[moves], actions[moves])
    return following


def check_endings(problem: Problem) -> None:
    """Checks, by random games of one instance, that games end with an exact `estimate`.

    The search learns from those last estimates alone.
    """
    rng = np.random.default_rng(0)
    states = problem.generate(rng, 1).repeat(4, axis=0)
    for _ in range(_MOST_MOVES):
        if (is_over := is_finished(view := problem.observe(states))).all():
            break
        actions = (view["legal"] * rng.uniform(1, 2, view["legal"].shape)).argmax(axis=1)
        states = advance(problem, states, np.where(is_over, -1, actions))
    else:
        raise InputError(f"a game of the problem still has legal moves after {_MOST_MOVES:,}")
    estimates, objectives = (
        values / (np.abs(values).max() or 1)
        for values in (view["estimate"][:, 0], problem.objective(states))
    )
    if not np.allclose(estimates, objectives, atol=1e-3):
        raise InputError("the problem's `estimate` of a finished state is not its objective")
