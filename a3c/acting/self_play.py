"""Gives some seats of competitive games to other weights than those in training."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.vector import VectorEnv, VectorWrapper

from a3c import spaces
from a3c.acting import infos
from a3c.acting.selector import ActionSelector
from a3c.config.settings import Compilation, PolicySettings, SelfPlaySettings
from a3c.networks.policy import Policy, PolicyOutput, build_policy
from a3c.networks.weights import loader, name_weights
from a3c.rollout import UNTRAINED
from a3c.spaces import Nest

_OWN = -1


class Opponents(VectorWrapper):
    """Lets `opponents` take all seats but one, in `share` of the games.

    A step's `info` marks the seats whose actions it replaced. Their episodes are left out, and that
    of the seat facing them has a `win_rate` of 1 for the highest return, or else 0.
    """

    def __init__(self, env: VectorEnv, opponents: list[ActionSelector], share: float) -> None:
        super().__init__(env)
        self.share = share
        self.current = 0  # the opponent in games that begin from now on
        self._opponents = opponents
        self._states = [opponent.policy.initial_state(env.num_envs) for opponent in opponents]
        self._seats, self._size = np.full(env.num_envs, _OWN), env.metadata["seats"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        for index, opponent in enumerate(self._opponents):
            opponent.reseed(None if seed is None else [seed, index + 1])
            opponent.refresh()
        self._games_owed = 0.0
        self._sides = np.arange(self.num_envs // self._size) - 1  # own seats, which move each game
        observations, info = self.env.reset(seed=seed, options=options)
        self._observe(observations, info, everywhere := np.ones(self.num_envs, bool))
        self._deal(everywhere)
        return observations, info

    def step(self, actions: Nest) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        for index, opponent in enumerate(self._opponents):
            if (seats := self._seats == index).any():
                layout, everywhere = opponent.policy.actions, np.ones(self.num_envs, bool)
                masks = infos.read_masks(self._info, layout, everywhere)
                decision = opponent(self._observations, self._states[index], self._starts, masks)
                self._states[index] = decision.state
                for ours, theirs in zip(
                    *map(spaces.flatten, (actions, decision.actions)), strict=True
                ):
                    ours[seats] = theirs[seats]

        observations, rewards, terminated, truncated, info = self.env.step(actions)
        is_theirs = self._seats != _OWN
        info[infos.EXCLUDED] = is_theirs | info.get(infos.EXCLUDED, False)
        if "episode" in info:
            scores = info["episode"]["r"]
            theirs = np.where(is_theirs & info["_episode"], scores, np.nan).reshape(-1, self._size)
            to_beat = np.fmax.reduce(theirs, axis=1).repeat(self._size)
            wins = np.where(np.isnan(to_beat), np.nan, scores > to_beat)
            info["episode"].setdefault("metrics", {})["win_rate"] = wins
            info["_episode"] = info["_episode"] & ~is_theirs
            self._deal(info["game_over"])
        self._observe(observations, info, terminated | truncated)
        return observations, rewards, terminated, truncated, info

    def _observe(self, observations: Nest, info: dict[str, Any], starts: np.ndarray) -> None:
        self._observations = spaces.map_leaves(
            lambda leaf, given: np.asarray(given, spaces.zeros(leaf).dtype),
            self.single_observation_space,
            observations,
        )
        self._info, self._starts = info, starts

    def _deal(self, is_new: np.ndarray) -> None:
        self._seats[is_new] = _OWN
        for game in np.flatnonzero(is_new[:: self._size]):
            self._games_owed += self.share
            if self._games_owed >= 1:
                self._games_owed -= 1
                self._sides[game] += 1
                seats = self._seats[self._size * game :][: self._size]
                seats[np.arange(self._size) != self._sides[game] % self._size] = self.current


class PastVersions(Opponents):
    """Keeps snapshots of a policy, and has them play against it. `version` gives the policy's.

    Two networks take turns, so that one can be given new weights while no game changes opponent.
    """

    def __init__(
        self,
        env: VectorEnv,
        policy: Policy,
        settings: SelfPlaySettings,
        compilation: Compilation,
        seed: int,
        version: Callable[[], int],
    ) -> None:
        own_spaces = policy.observation_space, policy.action_space
        copies = [build_policy(*own_spaces, policy.settings) for _ in range(2)]
        selectors = [ActionSelector(copy, seed=None, compilation=compilation) for copy in copies]
        super().__init__(env, selectors, share=0)
        self._loaders = [loader(name_weights(copy.weights, "policy")) for copy in copies]
        self._weights = name_weights(policy.weights, "policy")
        self._settings, self._version = settings, version
        self._snapshots: deque[dict[str, np.ndarray]] = deque(maxlen=settings.keep)
        self._last_version, self._snapshot_due = UNTRAINED, 0
        self._rng = np.random.default_rng(seed)

    def step(self, actions: Nest) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if (version := self._version()) != self._last_version:
            self._last_version = version
            self._change_opponent(version)
        return super().step(actions)

    def _change_opponent(self, version: int) -> None:
        if version >= self._snapshot_due:
            self._snapshots.append({name: v.numpy() for name, v in self._weights.items()})
            self._snapshot_due = version + self._settings.snapshot_updates
        spare = 1 - self.current
        if self._snapshots and spare not in self._seats:
            self._loaders[spare](self._snapshots[self._rng.integers(len(self._snapshots))])
            self._opponents[spare].refresh()
            self.current, self.share = spare, self._settings.past_share


def against(env: VectorEnv, opponent: Policy | None) -> VectorEnv:
    """Plays every game against `opponent`, which samples its actions, or else a random player."""
    own_spaces = env.single_observation_space, env.single_action_space
    opponent = opponent or _UniformPolicy(*own_spaces, PolicySettings())
    return Opponents(env, [ActionSelector(opponent, seed=None)], share=1)


class _UniformPolicy(Policy):
    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        return PolicyOutput(
            tf.zeros([*starts.shape, self.num_logits]), tf.zeros(starts.shape), state
        )
