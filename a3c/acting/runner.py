"""Steps a batch of environments with a policy, and records what happened."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.vector import AutoresetMode, VectorEnv

from a3c import spaces
from a3c.acting import faults, infos
from a3c.acting.selector import ActionSelector
from a3c.actions import Decision
from a3c.rollout import ExperienceSource, Rollout, RolloutContext, needs_final
from a3c.spaces import Nest


class Runner(ExperienceSource):
    """Makes rollouts in a worker's own environments.

    They may reset in the step that ends an episode, leaving its last observation in
    `info["final_obs"]`, or in the next step, which is then marked invalid.
    """

    def __init__(
        self, env: VectorEnv, selector: ActionSelector, length: int, context: RolloutContext
    ) -> None:
        self._env, self._select, self._length = env, selector, length
        self._context, self._stopwatch = context, context.stopwatch
        self._space = env.single_observation_space
        self._leaf_spaces: list[Any] = list(spaces.leaves(self._space))
        self._layout = selector.policy.actions
        self._resets_late = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP

        self._observations: Nest = spaces.zeros(self._space, env.num_envs)
        self._leaves = tf.nest.flatten(self._observations)
        self._uses_masks = self._reports_usage = False
        self._steps_taken = 0
        self._keeps_every_final = needs_final(self._space, np.array(True), np.array(False))
        self._finals: list[list[np.ndarray]] = []  # the leaves, for each step that has some
        self.restart()

    def restart(self) -> None:
        env = self._env
        self._episodes = infos.EpisodeReader(env.num_envs, env.metadata.get("team_size", 1))
        self._state = self._select.policy.initial_state(env.num_envs)
        self._starts = np.ones(env.num_envs, bool)
        self._resetting = np.zeros(env.num_envs, bool)
        with self._naming_faults():
            self._observe(*env.reset(seed=self._context.seed))

    def next_rollout(self, version: int) -> Rollout | None:
        self._select.refresh()
        rollout, decisions = self._allocate(version), []
        self._finals.clear()
        observations = tf.nest.flatten(rollout.observations)
        with self._naming_faults():
            for t in range(self._length):
                if self._context.should_stop():
                    return None
                for history, leaf in zip(observations, self._leaves, strict=True):
                    history[t] = leaf
                decisions.append(self._step(rollout, t))
            for space, history in zip(self._leaf_spaces, observations, strict=True):
                faults.check_choices(space, history, rollout.valid)
        last = self._select(self._observations, self._state, self._starts, self._masks)
        self._record_decisions(rollout, decisions, last.values)
        self._stopwatch.lap("policy")
        finals = [np.concatenate(parts) for parts in zip(*self._finals, strict=True)]
        return dataclasses.replace(
            rollout,
            masks=rollout.masks if self._uses_masks else None,
            next_masks=rollout.next_masks if self._uses_masks else None,
            final_observations=spaces.nest(self._space, finals) if finals else None,
            used=rollout.used if self._reports_usage else None,
            last_observations=tf.nest.map_structure(np.copy, self._observations),
        )

    def metrics(self) -> dict[str, Any]:
        return {"graph": self._select.graph} if self._context.is_chief and self._steps_taken else {}

    def _step(self, rollout: Rollout, t: int) -> Decision:
        """Takes one step. Each NumPy call here costs 1% of a fast one, so the rest is deferred."""
        assert not (rollout.masks is None or rollout.next_masks is None or rollout.used is None)
        rollout.starts[t] = self._starts
        rollout.valid[t] = valid = ~self._resetting
        if self._state.size:
            rollout.states[t] = self._state
        if self._masks is not None:
            rollout.masks[t] = self._masks
        decision = self._select(self._observations, self._state, self._starts, self._masks)
        self._state = decision.state
        self._stopwatch.lap("policy")

        self._steps_taken += 1
        observations, rewards, terminated, truncated, info = self._env.step(decision.actions)
        rollout.rewards[t] = rewards
        rollout.terminated[t], rollout.truncated[t] = terminated, truncated
        faults.check_finite(rollout.rewards[t : t + 1], "the reward")
        ended = np.logical_or(terminated, truncated)
        if self._resets_late:
            self._starts, self._resetting = self._resetting, ended
        else:
            self._starts = ended
        self._observe(observations, info)
        if info:
            if infos.EXCLUDED in info:
                rollout.valid[t] = valid = valid & ~info[infos.EXCLUDED]
            if (used := infos.read_usage(info, self._layout, len(valid))) is not None:
                self._reports_usage, rollout.used[t] = True, used
            rollout.episodes.extend(self._episodes.finished(info, valid))
        self._stopwatch.lap("environment")

        if self._masks is not None:
            rollout.next_masks[t] = self._masks
        if np.count_nonzero(ended if self._keeps_every_final else truncated):
            self._record_finals(rollout, t, info)
        return decision

    def _record_decisions(
        self, rollout: Rollout, decisions: list[Decision], last_values: np.ndarray
    ) -> None:
        _, samples, log_probs, values, _ = zip(*decisions, strict=True)
        for history, *steps in zip(tf.nest.flatten(rollout.actions), *samples, strict=True):
            history[...] = steps
        rollout.log_probs[...] = (np.array(log_probs) * rollout.used).sum(axis=-1)
        rollout.values[...] = values
        np.copyto(rollout.next_values, [*values[1:], last_values], where=~rollout.ended)

    def _observe(self, observations: Nest, info: dict[str, Any]) -> None:
        given = (
            [observations] if type(observations) is np.ndarray else tf.nest.flatten(observations)
        )
        for leaf, new in zip(self._leaves, given, strict=True):
            leaf[...] = new
            faults.check_finite(leaf[np.newaxis], "the observation")
        self._uses_masks |= "action_mask" in info  # old Gym gives its first one with a step
        self._masks = (
            infos.read_masks(info, self._layout, ~self._resetting) if self._uses_masks else None
        )

    def _record_finals(self, rollout: Rollout, t: int, info: dict[str, Any]) -> None:
        """Records episodes' last observations, and at a time limit their masks and values too."""
        observations, cut_short = self._observations, rollout.truncated[t] & ~rollout.terminated[t]
        kept = needs_final(self._space, rollout.terminated[t], rollout.truncated[t])
        if not self._resets_late:
            observations = tf.nest.map_structure(np.copy, observations)
            for index in np.flatnonzero(kept):
                spaces.map_leaves(
                    lambda _, leaf, final, index=index: np.copyto(
                        leaf[index, ...], final, "unsafe"
                    ),
                    self._space,
                    observations,
                    info["final_obs"][index],
                )
            for leaf in tf.nest.flatten(observations):
                faults.check_finite(leaf[np.newaxis], "the episode's last observation")
        self._finals.append([leaf[kept] for leaf in tf.nest.flatten(observations)])
        if not cut_short.any():
            return
        same_episode = np.zeros_like(self._starts)
        values = self._select(observations, self._state, same_episode, self._masks).values
        rollout.next_values[t, cut_short] = values[cut_short]
        if self._uses_masks and rollout.next_masks is not None:
            last_info = info if self._resets_late else info.get("final_info", {})
            masks = infos.read_final_masks(last_info, self._layout, cut_short)
            rollout.next_masks[t, cut_short] = masks[cut_short]

    def _allocate(self, version: int) -> Rollout:
        shape = (self._length, self._env.num_envs)
        return Rollout(
            observations=spaces.zeros(self._space, *shape),
            starts=np.empty(shape, bool),
            states=np.empty((*shape, self._state.shape[1]), np.float32),
            masks=np.ones((*shape, self._layout.num_logits), bool),
            next_masks=np.ones((*shape, self._layout.num_logits), bool),
            actions=self._layout.nest(self._layout.zeros(*shape)),
            used=np.ones((*shape, self._layout.num_components), bool),
            log_probs=np.empty(shape, np.float32),
            values=np.empty(shape, np.float32),
            rewards=np.empty(shape, np.float32),
            terminated=np.empty(shape, bool),
            truncated=np.empty(shape, bool),
            next_values=np.zeros(shape, np.float32),
            valid=np.empty(shape, bool),
            last_observations=None,
            version=version,
        )

    @contextlib.contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (faults.EnvironmentFault, gymnasium.error.Error) as fault:
            raise faults.locate(fault, self._context.name, self._steps_taken) from None
