"""Plays a batch of games to their ends, in lock step, with a search for every move."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from a3c.search import games
from a3c.search.games import Game, Rivals, SearchNode, play_out
from a3c.search.network import SearchNetwork
from a3c.search.problem import Problem, View, advance
from a3c.search.settings import SearchSettings
from a3c.search.tree import Trees
from a3c.stopwatch import Stopwatch


class Move(NamedTuple):
    """Records one move of each game in a batch."""

    states: np.ndarray  # [B, ...] before it
    actions: np.ndarray  # [B] -1 where the game was over
    policies: np.ndarray  # [B, N] as the search improved them
    values: np.ndarray  # [B] of the roots
    following: np.ndarray  # [B, ...]


class Interrupted(Exception):
    """The search was told to stop in the middle of a game."""


def search(
    game: Game,
    root: SearchNode,
    noise: np.ndarray,
    settings: SearchSettings,
    stopwatch: Stopwatch,
    should_stop: Callable[[], bool],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Searches from each root, and returns the actions, improved policies and values."""
    trees = Trees(
        root.logits,
        root.values,
        noise,
        simulations=settings.simulations,
        considered=settings.considered_actions,
        value_scale=settings.value_scale,
        bounded=game.is_bounded,
    )
    rows = np.arange(len(noise))
    nodes = [np.empty((settings.simulations + 1, *p.shape), p.dtype) for p in root.position]
    leaf = root
    for _ in range(settings.simulations):
        if should_stop():
            raise Interrupted
        for stored, part in zip(nodes, leaf.position, strict=True):
            stored[trees.size - 1] = part
        parents, actions = trees.select()
        position = tuple(stored[parents, rows] for stored in nodes)
        stopwatch.lap("tree")
        leaf = game.step(position, actions)
        stopwatch.lap("problem")
        trees.expand(leaf.logits, leaf.values)
    conclusion = trees.conclude()
    stopwatch.lap("tree")
    return conclusion


class Planner:
    """Plays games of one problem, with a network to guide the search."""

    def __init__(
        self,
        problem: Problem,
        network: SearchNetwork,
        settings: SearchSettings,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.problem, self._network, self._settings = problem, network, settings
        self.should_stop = should_stop

    def rivals(self, trajectory: np.ndarray, player_is_first: np.ndarray) -> Rivals:
        """Returns the rivals that the method calls for. A scalar has finished, and wins ties."""
        if self._settings.method == "greedy_scalar":
            return Rivals(trajectory[-1:], np.zeros_like(player_is_first))
        return Rivals(trajectory, player_is_first)

    def play(
        self, states: np.ndarray, rivals: Rivals | None, rng: np.random.Generator | None
    ) -> Iterator[Move]:
        """Yields each move. With no `rng`, nothing is random."""
        game: Game = games.SinglePlayerGame(self.problem, self._network)
        if rivals and rng and self._settings.opponent_in_tree == "sampled":
            game = games.SampledRivalGame(self.problem, self._network, rivals, rng)
        elif rivals:
            game = games.FixedRivalGame(self.problem, self._network, rivals)
        for move in itertools.count():
            root = game.root(states, move)
            if not np.isfinite(root.logits).any():
                return
            noise = rng.gumbel(size=root.logits.shape) if rng else np.zeros(root.logits.shape)
            actions, policies, values = search(
                game, root, noise, self._settings, self._network.stopwatch, self.should_stop
            )
            before, states = states, advance(self.problem, states, actions)
            yield Move(before, actions, policies, values, states)

    def greedy_scores(self, view: View) -> np.ndarray:
        if self.should_stop():
            raise Interrupted
        return self._network(view).logits

    def solve(self, states: np.ndarray) -> np.ndarray:
        """Returns the finished states, by greedy play if the settings have no simulations.

        In self-competition the rival is the greedy play, whose solution is never the answer.
        """
        rivals = None
        if self._settings.has_rival or not self._settings.simulations:
            trajectory = play_out(self.problem, states, self.greedy_scores)
            if not self._settings.simulations:
                return trajectory[-1]
            rivals = self.rivals(trajectory, np.ones(len(states), bool))
        for move in self.play(states, rivals, None):
            states = move.following
        return states
