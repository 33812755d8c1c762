"""Defines what a search plays: a problem alone, or against a rival on a copy of the instance.

Self-competition is from Pirnay et al. 2023, arXiv:2306.04403.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from a3c.search.network import SearchNetwork, view_of
from a3c.search.problem import Problem, View, advance, is_finished

GameState = tuple[np.ndarray, ...]  # [B, ...] each, the first of them the player's own states
Chooser = Callable[[View], np.ndarray]  # [B, N] scores, of which the highest is played


class SearchNode(NamedTuple):
    """Holds a batch of game states, with the network's logits and values for them."""

    position: GameState
    logits: np.ndarray
    values: np.ndarray


class Game(Protocol):
    """Gives the search its roots, and the nodes that actions lead to."""

    is_bounded: bool

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        """Returns the node before the player's move of that number."""

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        """Returns the node that the actions lead to, with one call of the network."""


def best_legal(scores: np.ndarray) -> np.ndarray:
    """Returns the action with the highest score in each row, or -1 if none is legal."""
    return np.where(scores.max(axis=1) > -np.inf, scores.argmax(axis=1), -1)


def play_out(problem: Problem, states: np.ndarray, choose: Chooser) -> np.ndarray:
    """Plays every game to its end, and returns the [moves + 1, B, ...] states."""
    trajectory = [states]
    while not is_finished(view := view_of(problem, trajectory[-1])).all():
        trajectory.append(advance(problem, trajectory[-1], best_legal(choose(view))))
    return np.stack(trajectory)


def result_of(own: np.ndarray, rival: np.ndarray, wins_ties: np.ndarray) -> np.ndarray:
    """Returns 1 where `own` is the lower objective, and -1 elsewhere.

    Near-equal objectives tie, since a tour and its reverse differ by rounding alone.
    """
    is_tie = np.abs(own - rival) <= 1e-6 * np.abs(rival)
    return np.where(np.where(is_tie, wins_ties, own < rival), 1.0, -1.0)


class SinglePlayerGame:
    """Plays a problem alone. The value is minus the objective."""

    is_bounded = False

    def __init__(self, problem: Problem, network: SearchNetwork) -> None:
        self._problem, self._network = problem, network

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        output = self._network(view_of(self._problem, states))
        return SearchNode((states,), output.logits, -output.summaries[:, -1])

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        return self.root(advance(self._problem, position[0], actions), 0)


class Rivals(NamedTuple):
    """Holds the rivals' games. Their moves depend on nobody else's, so they are played first."""

    trajectory: np.ndarray  # [moves + 1, B, ...]
    player_is_first: np.ndarray  # [B] the first player wins a tie

    def index_at(self, move: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the index into `trajectory` of each rival's state at the player's turn."""
        moves = np.minimum(move + ~self.player_is_first, len(self.trajectory) - 1)
        return moves, np.arange(len(moves))


class FixedRivalGame:
    """Plays against a rival that follows its recorded trajectory, in the tree as in the game."""

    is_bounded = True

    def __init__(self, problem: Problem, network: SearchNetwork, rivals: Rivals) -> None:
        self._problem, self._network, self._rivals = problem, network, rivals
        self._summaries = np.stack(
            [network(view_of(problem, states)).summaries for states in rivals.trajectory]
        )

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        return self._evaluate(states, np.full(len(states), move))

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        states, moves = position
        return self._evaluate(advance(self._problem, states, actions), moves + (actions >= 0))

    def _evaluate(self, states: np.ndarray, moves: np.ndarray) -> SearchNode:
        view, wins_ties = view_of(self._problem, states), self._rivals.player_is_first
        output = self._network(view, self._summaries[self._rivals.index_at(moves)], wins_ties)
        assert output.results is not None
        exact = result_of(output.summaries[:, -1], self._summaries[-1, :, -1], wins_ties)
        return SearchNode(
            (states, moves), output.logits, np.where(is_finished(view), exact, output.results)
        )


class SampledRivalGame:
    """Plays against a rival whose moves in the tree are sampled from the player's own policy."""

    is_bounded = True

    def __init__(
        self, problem: Problem, network: SearchNetwork, rivals: Rivals, rng: np.random.Generator
    ) -> None:
        self._problem, self._network, self._rivals, self._rng = problem, network, rivals, rng

    def root(self, states: np.ndarray, move: int) -> SearchNode:
        return self._evaluate(
            np.concatenate([states, self._rivals.trajectory[self._rivals.index_at(move)]])
        )

    def step(self, position: GameState, actions: np.ndarray) -> SearchNode:
        states, rivals, logits = position
        answers = np.where(
            actions >= 0, best_legal(logits + self._rng.gumbel(size=logits.shape)), -1
        )
        both = np.concatenate([states, rivals]), np.concatenate([actions, answers])
        return self._evaluate(advance(self._problem, *both))

    def _evaluate(self, both: np.ndarray) -> SearchNode:
        view, wins_ties = view_of(self._problem, both), self._rivals.player_is_first
        output = self._network(view, None, wins_ties)
        assert output.results is not None
        (own, rival), logits = np.split(output.summaries[:, -1], 2), np.split(output.logits, 2)
        is_over = is_finished(view).reshape(2, -1).all(axis=0)
        values = np.where(is_over, result_of(own, rival, wins_ties), output.results)
        return SearchNode((*np.split(both, 2), logits[1]), logits[0], values)
