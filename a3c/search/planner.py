"""Playing a batch of games to their ends, in lock step, with a search for every move."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.config.trainer import GAZSettings
from a3c.search.games import (
    FixedRivalGame,
    Game,
    Rivals,
    SampledRivalGame,
    SearchNode,
    SinglePlayerGame,
    play_out,
)
from a3c.search.network import SearchNetwork
from a3c.search.problem import Problem, View, advance
from a3c.search.tree import Trees
from a3c.stopwatch import Stopwatch

_BATCH_CELLS = 64 * 50**2  # games times items squared, since attention's memory grows so
_BATCH_GAMES = 128


class Move(NamedTuple):
    states: np.ndarray  # [B, ...] before it
    actions: np.ndarray  # [B] -1 where the game was over
    policies: np.ndarray  # [B, N] as the search improved them
    values: np.ndarray  # [B] of the roots
    following: np.ndarray  # [B, ...]


class Interrupted(Exception):
    """Told to stop in mid-game."""


def search(
    game: Game,
    root: SearchNode,
    noise: np.ndarray,
    settings: GAZSettings,
    stopwatch: Stopwatch,
    should_stop: Callable[[], bool],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    trees = Trees(
        root.logits,
        root.values,
        noise,
        simulations=settings.simulations,
        considered=settings.considered_actions,
        value_scale=settings.value_scale,
        bounded=game.is_bounded,
    )
    games = np.arange(len(noise))
    nodes = [np.empty((settings.simulations + 1, *p.shape), p.dtype) for p in root.position]
    leaf = root
    for _ in range(settings.simulations):
        if should_stop():
            raise Interrupted
        for stored, part in zip(nodes, leaf.position, strict=True):
            stored[trees.size - 1] = part
        parents, actions = trees.select()
        position = tuple(stored[parents, games] for stored in nodes)
        stopwatch.lap("tree")
        leaf = game.step(position, actions)
        stopwatch.lap("problem")
        trees.expand(leaf.logits, leaf.values)
    conclusion = trees.conclude()
    stopwatch.lap("tree")
    return conclusion


class Planner:
    def __init__(
        self,
        problem: Problem,
        network: SearchNetwork,
        settings: GAZSettings,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.problem, self._network, self._settings = problem, network, settings
        self.should_stop = should_stop

    def rivals(self, line: np.ndarray, player_is_first: np.ndarray) -> Rivals:
        """As the method has them. A scalar is a rival that has already finished, and wins ties."""
        if self._settings.method == "greedy_scalar":
            return Rivals(line[-1:], np.zeros_like(player_is_first))
        return Rivals(line, player_is_first)

    def play(
        self, states: np.ndarray, rivals: Rivals | None, rng: np.random.Generator | None
    ) -> Iterator[Move]:
        """With no `rng`, nothing is random."""
        game: Game = SinglePlayerGame(self.problem, self._network)
        if rivals and rng and self._settings.opponent_in_tree == "sampled":
            game = SampledRivalGame(self.problem, self._network, rivals, rng)
        elif rivals:
            game = FixedRivalGame(self.problem, self._network, rivals)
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

    def solve(self, instances: Sequence[np.ndarray], simulations: int) -> list[np.ndarray]:
        """The finished state of each, greedily if there are no `simulations`. Sizes may differ."""
        finished = list(instances)
        for shape in {instance.shape for instance in instances}:
            places = [place for place, instance in enumerate(instances) if instance.shape == shape]
            width = self.problem.observe(instances[places[0]][np.newaxis])["legal"].shape[1]
            limit = max(1, min(_BATCH_GAMES, _BATCH_CELLS // width**2))
            size = math.ceil(len(places) / math.ceil(len(places) / limit))
            for start in range(0, len(places), size):
                batch = np.resize(places[start : start + size], size)  # one shape to compile
                states = self._solve(np.stack([instances[place] for place in batch]), simulations)
                for place, state in zip(batch, states, strict=True):
                    finished[place] = state
        return finished

    def greedy_scores(self, view: View) -> np.ndarray:
        if self.should_stop():
            raise Interrupted
        return self._network(view).logits

    def _solve(self, states: np.ndarray, simulations: int) -> np.ndarray:
        """In a contest, its rival is its own greedy play, whose solution is never the answer."""
        rivals = None
        if self._settings.has_rival or not simulations:
            line = play_out(self.problem, states, self.greedy_scores)
            if not simulations:
                return line[-1]
            rivals = self.rivals(line, np.ones(len(states), bool))
        settings = self._settings.model_copy(update={"simulations": simulations})
        for move in Planner(self.problem, self._network, settings, self.should_stop).play(
            states, rivals, None
        ):
            states = move.following
        return states


def planner_for(problem: Problem, policy: Any, settings: Any) -> Planner:
    """For solving, with the policy and the `trainer` section of a planner's run."""
    return Planner(problem, SearchNetwork(policy, settings.compile), settings)
