"""A policy at play in its own environments, as a worker or an actor has it."""

import contextlib
from collections.abc import Callable

import keras

from a3c.acting.selector import ActionSelector
from a3c.acting.self_play import PastVersions, is_two_player
from a3c.algorithms.base import RolloutContext, build_algorithm
from a3c.config.settings import SelfPlaySettings
from a3c.networks.policy import build_policy
from a3c.rollout import Rollout
from a3c.stopwatch import Stopwatch
from envs.rendering.camera import EpisodeCamera
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments


class Player:
    """An experience source. `owner` is what errors call its process."""

    def __init__(
        self,
        config: Config,
        env_settings: EnvSettings,
        cleanup: contextlib.ExitStack,
        *,
        owner: str,
        seed: int,
        threads: int,
        should_stop: Callable[[], bool],
        picture_secs: float | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        keras.utils.set_random_seed(seed)  # also Python's and NumPy's, for environments using them
        env = environments.build(
            env_settings, config.cluster.num_envs, threads=threads, render=bool(picture_secs)
        )
        cleanup.callback(env.close)
        self.camera: EpisodeCamera | None = None
        if picture_secs:
            env = self.camera = EpisodeCamera(env, picture_secs)

        compilation = config.trainer.compile
        self.policy = build_policy(
            env.single_observation_space, env.single_action_space, config.policy
        )
        self.selector = ActionSelector(self.policy, seed=seed, compilation=compilation)
        self._past: PastVersions | None = None
        self_play = config.self_play or SelfPlaySettings()
        if is_two_player(env) and self_play.past_share:
            self._past = PastVersions(env, self.policy, self_play, compilation, seed)
            env = self._past.env
        self.algorithm = build_algorithm(self.policy, config.trainer)
        name = f"{config.env.name} in {owner}"
        context = RolloutContext(name, seed, self.selector, stopwatch or Stopwatch(), should_stop)
        self._source = self.algorithm.experience(env, context)

    def next_rollout(self, version: int) -> Rollout | None:
        if self._past:
            self._past.note(version)
        return self._source.next_rollout(version)
