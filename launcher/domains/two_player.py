"""Defines the domain of two-player games, in which the policy plays itself."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.vector import VectorEnv

from a3c.config.settings import SelfPlaySettings
from a3c.errors import InputError
from launcher.config.schema import Config
from launcher.domains.base import Domain, PreparedData


class TwoPlayerDomain(Domain):
    """Trains against past versions in some games, and evaluates against a fixed opponent."""

    name = "two_player"

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        if config.cluster.num_envs % 2:
            raise InputError("cluster.num_envs must be even: it counts seats, and a game has two")
        yield PreparedData()

    def wrap(
        self, env: VectorEnv, config: Config, policy: Any, seed: int, version: Callable[[], int]
    ) -> VectorEnv:
        from a3c.acting.self_play import PastVersions  # the launcher must not load TensorFlow

        settings = config.self_play or SelfPlaySettings()
        if not settings.past_share:
            return env
        return PastVersions(env, policy, settings, config.trainer.compile, seed, version)

    def wrap_for_evaluation(self, env: VectorEnv, opponent: Any = None) -> VectorEnv:
        from a3c.acting.self_play import against

        return against(env, opponent)
