"""Giving some seats of two-player games to other weights than the ones in training."""

from collections import deque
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
from a3c.spaces import Nest

_OWN = -1


def is_two_player(env: VectorEnv) -> bool:
    return env.metadata.get("players") == 2


class Opponents(VectorWrapper):
    """Over seats of which each pair is a game. In `share` of the games, `opponents` take a side.

    A step's `info` marks the seats whose actions it replaced. Their episodes are left
    out, and those of the seats facing them say who had the higher return, in `won`.
    """

    def __init__(self, env: VectorEnv, opponents: list[ActionSelector], share: float) -> None:
        super().__init__(env)
        self.share = share
        self.current = 0  # the opponent in games that begin from now on
        self._opponents = opponents
        self._states = [opponent.policy.initial_state(env.num_envs) for opponent in opponents]
        self._seats = np.full(env.num_envs, _OWN)

    def is_playing(self, opponent: int) -> bool:
        return bool((self._seats == opponent).any())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        for index, opponent in enumerate(self._opponents):
            opponent.reseed(None if seed is None else [seed, index + 1])
        self._owed = 0.0
        self._sides = np.arange(self.num_envs // 2) % 2  # they alternate in each game
        observations, info = self.env.reset(seed=seed, options=options)
        self._observe(observations, info, np.ones(self.num_envs, bool))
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
        info[infos.OPPONENT] = is_theirs = self._seats != _OWN
        if "episode" in info:
            facing, scores = np.arange(self.num_envs) ^ 1, info["episode"]["r"]
            info["episode"]["won"] = np.where(is_theirs[facing], scores > scores[facing], None)
            info["_episode"] = info["_episode"] & ~is_theirs
        self._observe(observations, info, terminated | truncated)
        return observations, rewards, terminated, truncated, info

    def _observe(self, observations: Nest, info: dict[str, Any], starts: np.ndarray) -> None:
        self._observations = spaces.map_leaves(
            lambda leaf, given: np.asarray(given, spaces.zeros(leaf).dtype),
            self.single_observation_space,
            observations,
        )
        self._info, self._starts = info, starts
        self._seats[starts] = _OWN
        for game in np.flatnonzero(starts[::2]):
            self._owed += self.share
            if self._owed >= 1:
                self._owed -= 1
                self._sides[game] ^= 1
                self._seats[2 * game + self._sides[game]] = self.current


class PastVersions:
    """Keeps snapshots of a policy, and has them play against it in `env`.

    Two networks take turns, so that one can be given new weights while no game changes opponent.
    """

    def __init__(
        self,
        env: VectorEnv,
        policy: Policy,
        settings: SelfPlaySettings,
        compilation: Compilation,
        seed: int,
    ) -> None:
        copies = [
            build_policy(policy.observation_space, policy.action_space, policy.settings)
            for _ in range(2)
        ]
        self.env = Opponents(
            env, [ActionSelector(copy, seed=None, compilation=compilation) for copy in copies], 0
        )
        self._loaders = [loader(name_weights(copy.weights, "policy")) for copy in copies]
        self._weights = name_weights(policy.weights, "policy")
        self._settings = settings
        self._snapshots: deque[dict[str, np.ndarray]] = deque(maxlen=settings.keep)
        self._due = 0
        self._rng = np.random.default_rng(seed)

    def note(self, version: int) -> None:
        """Between rollouts, with the version that the policy now has."""
        if version >= self._due:
            self._snapshots.append({name: v.numpy() for name, v in self._weights.items()})
            self._due = version + self._settings.snapshot_updates
        spare = 1 - self.env.current
        if self._snapshots and not self.env.is_playing(spare):
            self._loaders[spare](self._snapshots[self._rng.integers(len(self._snapshots))])
            self.env.current, self.env.share = spare, self._settings.past_share


def against(env: VectorEnv, opponent: Policy | None = None) -> VectorEnv:
    """Every game against `opponent`, which samples its actions, or else against a random player.

    An environment of one player is returned as it is.
    """
    if not is_two_player(env):
        return env
    own_spaces = env.single_observation_space, env.single_action_space
    opponent = opponent or _Indifferent(*own_spaces, PolicySettings())
    return Opponents(env, [ActionSelector(opponent, seed=None)], share=1)


class _Indifferent(Policy):
    def call(self, observations: Nest, state: tf.Tensor, starts: tf.Tensor) -> PolicyOutput:
        return PolicyOutput(
            tf.zeros([*starts.shape, self.num_logits]), tf.zeros(starts.shape), state
        )
