"""What a search plays: a problem alone, or against a rival on its own copy of the instance.

Self-competition is from Pirnay et al. 2023, arXiv:2306.04403.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from a3c.search.network import SearchNetwork, look
from a3c.search.problem import Problem, View, advance, is_finished

GameState = tuple[np.ndarray, ...]  # [B, ...] each, the first of them the player's own states
Chooser = Callable[[View], np.ndarray]  # [B, N] scores, of which the highest is played


class SearchNode(NamedTuple):
    position: GameState
    logits: np.ndarray
    values: np.ndarray


class Game(Protocol):
    is_bounded: bool

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        """Before the player's move of that number."""

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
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

    def __init__(self, problem: Problem, network: SearchNetwork) -> None:
        self._problem, self._network = problem, network

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        output = self._network(look(self._problem, states))
        return SearchNode((states,), output.logits, -output.summaries[:, -1])

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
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

    def __init__(self, problem: Problem, network: SearchNetwork, rivals: Rivals) -> None:
        self._problem, self._network, self._rivals = problem, network, rivals
        self._summaries = np.stack(
            [network(look(problem, states)).summaries for states in rivals.line]
        )

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        return self._judge(states, np.full(len(states), move))

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        states, moves = position
        return self._judge(advance(self._problem, states, actions), moves + (actions >= 0))

    def _judge(self, states: np.ndarray, moves: np.ndarray) -> SearchNode:
        view, wins_ties = look(self._problem, states), self._rivals.player_is_first
        output = self._network(view, self._summaries[self._rivals.index_at(moves)], wins_ties)
        assert output.results is not None
        exact = result_of(output.summaries[:, -1], self._summaries[-1, :, -1], wins_ties)
        return SearchNode(
            (states, moves), output.logits, np.where(is_finished(view), exact, output.results)
        )


class SampledContest:
    """In the tree, the rival's answer to each move is drawn from the player's own policy."""

    is_bounded = True

    def __init__(
        self, problem: Problem, network: SearchNetwork, rivals: Rivals, rng: np.random.Generator
    ) -> None:
        self._problem, self._network, self._rivals, self._rng = problem, network, rivals, rng

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        return self._judge(np.concatenate([states, self._rivals.line[self._rivals.index_at(move)]]))

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        states, rivals, logits = position
        answers = np.where(
            actions >= 0, best_legal(logits + self._rng.gumbel(size=logits.shape)), -1
        )
        both = np.concatenate([states, rivals]), np.concatenate([actions, answers])
        return self._judge(advance(self._problem, *both))

    def _judge(self, both: np.ndarray) -> SearchNode:
        view, wins_ties = look(self._problem, both), self._rivals.player_is_first
        output = self._network(view, None, wins_ties)
        assert output.results is not None
        (own, rival), logits = np.split(output.summaries[:, -1], 2), np.split(output.logits, 2)
        is_over = is_finished(view).reshape(2, -1).all(axis=0)
        values = np.where(is_over, result_of(own, rival, wins_ties), output.results)
        return SearchNode((*np.split(both, 2), logits[1]), logits[0], values)
