"""What a search plays: a problem alone, or against a rival on its own copy of the instance.

Self-competition is from Pirnay et al. 2023, arXiv:2306.04403.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from a3c.search.network import Guide, look
from a3c.search.problem import Problem, View, advance, is_finished

Position = tuple[np.ndarray, ...]  # [B, ...] each, the first of them the player's own states
Chooser = Callable[[View], np.ndarray]  # [B, N] scores, of which the highest is played


class Leaf(NamedTuple):
    position: Position
    logits: np.ndarray
    values: np.ndarray


class Game(Protocol):
    is_bounded: bool

    def root(self, states: np.ndarray, move: int) -> Leaf:
        """Before the player's move of that number."""

    def step(self, position: Position, actions: np.ndarray) -> Leaf:
        """One network call."""


def best_legal(scores: np.ndarray) -> np.ndarray:
    return np.where(scores.max(axis=1) > -np.inf, scores.argmax(axis=1), -1)


def play_out(problem: Problem, states: np.ndarray, choose: Chooser) -> np.ndarray:
    """[moves + 1, B, ...] states."""
    line = [states]
    while not is_finished(view := look(problem, line[-1])).all():
        line.append(advance(problem, line[-1], best_legal(choose(view))))
    return np.stack(line)


def result_of(own: np.ndarray, rival: np.ndarray, wins_ties: np.ndarray) -> np.ndarray:
    """1 for the lower objective, or -1. A tour and its reverse differ by rounding alone."""
    is_tie = np.abs(own - rival) <= 1e-6 * np.abs(rival)
    return np.where(np.where(is_tie, wins_ties, own < rival), 1.0, -1.0)


class Solitaire:
    """The value is minus the objective."""

    is_bounded = False

    def __init__(self, problem: Problem, guide: Guide) -> None:
        self._problem, self._guide = problem, guide

    def root(self, states: np.ndarray, move: int) -> Leaf:
        advice = self._guide(look(self._problem, states))
        return Leaf((states,), advice.logits, -advice.summaries[:, -1])

    def step(self, position: Position, actions: np.ndarray) -> Leaf:
        return self.root(advance(self._problem, position[0], actions), 0)


class Rivals(NamedTuple):
    """Their moves depend on nobody else's, so they are played first."""

    line: np.ndarray  # [moves + 1, B, ...]
    player_is_first: np.ndarray  # [B] and so wins a tie

    def index_at(self, move: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Into the line, for the player's turn."""
        moves = np.minimum(move + ~self.player_is_first, len(self.line) - 1)
        return moves, np.arange(len(moves))


class Contest:
    """In the tree, as in the game, the rival follows its line."""

    is_bounded = True

    def __init__(self, problem: Problem, guide: Guide, rivals: Rivals) -> None:
        self._problem, self._guide, self._rivals = problem, guide, rivals
        self._summaries = np.stack(
            [guide(look(problem, states)).summaries for states in rivals.line]
        )

    def root(self, states: np.ndarray, move: int) -> Leaf:
        return self._judge(states, np.full(len(states), move))

    def step(self, position: Position, actions: np.ndarray) -> Leaf:
        states, moves = position
        return self._judge(advance(self._problem, states, actions), moves + (actions >= 0))

    def _judge(self, states: np.ndarray, moves: np.ndarray) -> Leaf:
        view, wins_ties = look(self._problem, states), self._rivals.player_is_first
        advice = self._guide(view, self._summaries[self._rivals.index_at(moves)], wins_ties)
        assert advice.results is not None
        exact = result_of(advice.summaries[:, -1], self._summaries[-1, :, -1], wins_ties)
        return Leaf(
            (states, moves), advice.logits, np.where(is_finished(view), exact, advice.results)
        )


class SampledContest:
    """In the tree, the rival's answer to each move is drawn from the player's own policy."""

    is_bounded = True

    def __init__(
        self, problem: Problem, guide: Guide, rivals: Rivals, rng: np.random.Generator
    ) -> None:
        self._problem, self._guide, self._rivals, self._rng = problem, guide, rivals, rng

    def root(self, states: np.ndarray, move: int) -> Leaf:
        return self._judge(np.concatenate([states, self._rivals.line[self._rivals.index_at(move)]]))

    def step(self, position: Position, actions: np.ndarray) -> Leaf:
        states, rivals, logits = position
        answers = np.where(
            actions >= 0, best_legal(logits + self._rng.gumbel(size=logits.shape)), -1
        )
        both = np.concatenate([states, rivals]), np.concatenate([actions, answers])
        return self._judge(advance(self._problem, *both))

    def _judge(self, both: np.ndarray) -> Leaf:
        view, wins_ties = look(self._problem, both), self._rivals.player_is_first
        advice = self._guide(view, None, wins_ties)
        assert advice.results is not None
        (own, rival), logits = np.split(advice.summaries[:, -1], 2), np.split(advice.logits, 2)
        is_over = is_finished(view).reshape(2, -1).all(axis=0)
        values = np.where(is_over, result_of(own, rival, wins_ties), advice.results)
        return Leaf((*np.split(both, 2), logits[1]), logits[0], values)
