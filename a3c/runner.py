"""Steps a batch of environments with a policy, and records what happened."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.vector import AutoresetMode, VectorEnv

from a3c import spaces
from a3c.acting import ActionSelector
from a3c.errors import InputError
from a3c.rollout import Episode, Rollout
from a3c.spaces import Nest
from a3c.stopwatch import Stopwatch


class Runner:
    """An experience source over a worker's own environments.

    They may reset in the step that ends an episode, leaving its last observation in
    `info["final_obs"]`, or in the next step, which is then marked invalid. Scores are read from
    `info["episode"]`, as Gymnasium's `RecordEpisodeStatistics` writes them.
    """

    def __init__(
        self,
        env: VectorEnv,
        selector: ActionSelector,
        *,
        length: int,
        seed: int,
        stopwatch: Stopwatch | None = None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._env = env
        self._select = selector
        self._length = length
        self._stopwatch = stopwatch or Stopwatch()
        self._should_stop = should_stop
        self._space = env.single_observation_space
        self._actions = selector.policy.action_space
        self._resets_late = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP

        self._observations: Nest = spaces.zeros(self._space, env.num_envs)
        self._leaves = tf.nest.flatten(self._observations)
        self._state = selector.policy.initial_state(env.num_envs)
        self._starts = np.ones(env.num_envs, bool)
        self._resetting = np.zeros(env.num_envs, bool)
        self._uses_masks = False
        observations, info = env.reset(seed=seed)
        self._observe(observations, info)

    def next_rollout(self, version: int) -> Rollout | None:
        rollout = self._allocate(version)
        recorded = tf.nest.flatten(rollout.observations)
        for t in range(self._length):
            if self._should_stop():
                return None
            for history, leaf in zip(recorded, self._leaves, strict=True):
                history[t] = leaf
            self._step(rollout, t)

        last_values = self._select(
            self._observations, self._state, self._starts, self._masks
        ).values
        following = np.concatenate([rollout.values[1:], last_values[np.newaxis]])
        continues = ~(rollout.terminated | rollout.truncated)
        np.copyto(rollout.next_values, following, where=continues)
        self._stopwatch.lap("policy")
        return rollout if self._uses_masks else dataclasses.replace(rollout, masks=None)

    def _step(self, rollout: Rollout, t: int) -> None:
        rollout.starts[t] = self._starts
        rollout.valid[t] = ~self._resetting
        if rollout.masks is not None and self._masks is not None:
            rollout.masks[t] = self._masks
        actions, rollout.log_probs[t], rollout.values[t], self._state = self._select(
            self._observations, self._state, self._starts, self._masks
        )
        rollout.actions[t] = actions
        self._stopwatch.lap("policy")

        observations, rollout.rewards[t], rollout.terminated[t], rollout.truncated[t], info = (
            self._env.step(actions + self._actions.start)
        )
        self._observe(observations, info)
        ended = rollout.terminated[t] | rollout.truncated[t]
        if self._resets_late:
            self._starts, self._resetting = self._resetting, ended
        else:
            self._starts = ended
        if "episode" in info:
            scores, lengths = info["episode"]["r"], info["episode"]["l"]
            for index in np.flatnonzero(info["_episode"]).tolist():
                rollout.episodes.append(Episode(float(scores[index]), int(lengths[index]), index))
        self._stopwatch.lap("environment")

        cut_short = rollout.truncated[t] & ~rollout.terminated[t]
        if cut_short.any():
            rollout.next_values[t, cut_short] = self._final_values(cut_short, info)[cut_short]

    def _observe(self, observations: Nest, info: dict[str, Any]) -> None:
        for leaf, new in zip(self._leaves, tf.nest.flatten(observations), strict=True):
            leaf[...] = new
        self._uses_masks |= "action_mask" in info  # old Gym gives its first one with a step
        self._masks = self._legal_actions(info) if self._uses_masks else None

    def _legal_actions(self, info: dict[str, Any]) -> np.ndarray:
        masks = np.ones((self._env.num_envs, self._actions.n), bool)
        if "action_mask" in info:
            given = info.get("_action_mask", slice(None))
            legal = np.array(list(info["action_mask"][given]), bool)
            if legal.shape[1:] != masks.shape[1:]:
                raise InputError(
                    f'info["action_mask"] has shape {legal.shape[1:]}, '
                    f"but there are {self._actions.n} actions"
                )
            masks[given] = legal
        return masks

    def _final_values(self, cut_short: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        """Values of the last observations of episodes that a time limit ended."""
        observations = self._observations
        if not self._resets_late:
            observations = tf.nest.map_structure(np.copy, observations)
            for index in np.flatnonzero(cut_short):
                spaces.map_leaves(
                    lambda _, leaf, final, index=index: np.copyto(
                        leaf[index, ...], final, "unsafe"
                    ),
                    self._space,
                    observations,
                    info["final_obs"][index],
                )
        same_episode = np.zeros_like(self._starts)
        return self._select(observations, self._state, same_episode, self._masks).values

    def _allocate(self, version: int) -> Rollout:
        shape = (self._length, self._env.num_envs)
        return Rollout(
            observations=spaces.zeros(self._space, *shape),
            starts=np.empty(shape, bool),
            masks=np.ones((*shape, self._actions.n), bool),
            actions=np.empty(shape, np.int32),
            log_probs=np.empty(shape, np.float32),
            values=np.empty(shape, np.float32),
            rewards=np.empty(shape, np.float32),
            terminated=np.empty(shape, bool),
            truncated=np.empty(shape, bool),
            next_values=np.zeros(shape, np.float32),
            valid=np.empty(shape, bool),
            initial_state=self._state,
            version=version,
        )
