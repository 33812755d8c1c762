"""Gives a worker or an actor its rollouts, from the source that its algorithm chooses."""

import contextlib
import dataclasses
import functools
from typing import Any

import keras
from gymnasium.vector import VectorEnv

from a3c.algorithms.base import Algorithm, build_algorithm
from a3c.networks.policy import build_policy
from a3c.rollout import UNTRAINED, ExperienceSource, Rollout, RolloutContext
from envs.rendering.camera import EpisodeCamera
from launcher.domains import environments
from launcher.protocol.messages import Plan


def new_algorithm(plan: Plan, seed: int) -> Algorithm:
    """Seeds the global generators, which environments may use too, and builds the algorithm."""
    keras.utils.set_random_seed(seed)
    return build_algorithm(build_policy(*plan.spaces, plan.config.policy), plan.config.trainer)


class TaskExperience(ExperienceSource):
    """Builds a task's environments if its algorithm asks for them."""

    def __init__(
        self,
        plan: Plan,
        algorithm: Algorithm,
        context: RolloutContext,
        threads: int,
        cleanup: contextlib.ExitStack,
    ) -> None:
        config, policy, self._version = plan.config, algorithm.policy, UNTRAINED
        self._camera: EpisodeCamera | None = None

        @functools.cache
        def build_env() -> VectorEnv:
            picture_secs = config.run.picture_secs if context.is_chief else None
            options = {"threads": threads, "render": bool(picture_secs)}
            env = environments.build(plan.env, config.cluster.num_envs, **options)
            cleanup.callback(env.close)
            environments.check_same_spaces(plan.env.name, environments.spaces_of(env), plan.spaces)
            if picture_secs:
                env = self._camera = EpisodeCamera(env, picture_secs)
            return plan.domain.wrap(env, config, policy, context.seed, lambda: self._version)

        self._source = algorithm.experience(dataclasses.replace(context, env=build_env))
        cleanup.callback(self._source.close)

    def next_rollout(self, version: int) -> Rollout | None:
        self._version = version
        return self._source.next_rollout(version)

    def metrics(self) -> dict[str, Any]:
        return self._source.metrics() | {"frames": self._camera.take() if self._camera else []}
