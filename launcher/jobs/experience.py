"""Gives a worker or an actor its rollouts, from the source that its algorithm chooses."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Mapping
from typing import Any

import keras
from gymnasium.vector import VectorEnv
from logbook import Logger

from a3c.acting.compiled_runner import CompiledRunner
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.algorithms.base import Algorithm, build_algorithm
from a3c.config.schedules import Counters
from a3c.errors import as_input_error
from a3c.networks.policy import Policy, build_policy
from a3c.rollout import UNTRAINED, CompiledEnv, ExperienceSource, Rollout, RolloutContext
from a3c.stopwatch import Stopwatch
from envs.compiled.lookup import find_compiled, offers_compiled
from envs.goals import GoalReward
from envs.rendering.camera import EpisodeCamera
from envs.vector.attributes import set_attributes
from launcher.config.attributes import values_at
from launcher.domains import environments
from launcher.protocol.messages import Plan

log = Logger(__name__)

_PICTURE_STEPS = 64  # at a time
_FREE_SECS, _MAX_TIME_SHARE = 0.5, 0.01  # for playing episodes only to draw them


def new_algorithm(plan: Plan, seed: int) -> Algorithm:
    """Seeds the global generators, which environments may use too, and builds the algorithm."""
    keras.utils.set_random_seed(seed)
    return build_algorithm(build_policy(*plan.spaces, plan.config.policy), plan.config.trainer)


def _announce_choices(plan: Plan) -> None:
    if line := plan.domain.describe_training(plan.config):
        log.notice("{}", line)
    if names := plan.env.skipped_wrappers:
        log.notice(
            "The network normalises observations in place of {}, so that the statistics are saved "
            "with it. Give the trained agent observations that are not normalised",
            " and ".join(names),
        )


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
        self._plan, self._policy, self._context = plan, algorithm.policy, context
        self._threads, self._cleanup, self._version = threads, cleanup, UNTRAINED
        self._why_not_compiled = "the network does not act natively"
        self._source: ExperienceSource
        self._camera: EpisodeCamera | None = None
        self._picture_player: _PicturePlayer | None = None
        self._algorithm, self._batches = algorithm, list[VectorEnv]()
        at_start = values_at(plan.env.attributes, Counters(plan.start_step), plan.config.run.budget)
        self._attributes = {**at_start, **plan.attributes}
        self._env = functools.cache(lambda: self._build(plan.config.cluster.num_envs))
        if context.is_chief and not plan.attempt:
            _announce_choices(plan)
        self._open()

    def next_rollout(self, version: int) -> Rollout | None:
        self._version = version
        if self._picture_player:
            self._picture_player.play_if_due()
        return self._source.next_rollout(version)

    def restart(self) -> None:
        self._source.restart()

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        known = self._attributes.items()
        if changes := {name: one for name, one in values.items() if (name, one) not in known}:
            self._attributes |= changes
            for batch in self._batches:
                _set_on(batch, changes)
            if isinstance(self._source, CompiledRunner):  # which has copied what it needs
                self._picture_player = None
                self._open()
        self._source.set_attributes(values)

    def metrics(self) -> dict[str, Any]:
        return self._source.metrics() | {"frames": self._camera.take() if self._camera else []}

    def _open(self) -> None:
        offer = dataclasses.replace(
            self._context,
            env=self._env,
            compiled_env=self._use_compiled,
            goal_reward=self._goal_reward,
        )
        self._source = self._algorithm.experience(offer)
        self._cleanup.callback(self._source.close)
        if type(self._source) is Runner:
            self._explain_why_not_compiled()

    def _goal_reward(self) -> GoalReward:
        """Builds an environment for that alone, since those that train may be elsewhere."""
        batch = self._cleanup.enter_context(
            contextlib.closing(environments.build_sync(self._plan.env))
        )
        self._keep_attributes_of(batch)
        return GoalReward(environments.first_of(batch))

    def _keep_attributes_of(self, batch: VectorEnv) -> None:
        self._batches.append(batch)
        if self._attributes:
            _set_on(batch, self._attributes)

    def _build(self, num_envs: int) -> VectorEnv:
        plan, seed = self._plan, self._context.seed
        picture_secs = plan.config.run.picture_secs if self._context.is_chief else None
        env = environments.build(
            plan.env, num_envs, threads=self._threads, render=bool(picture_secs)
        )
        self._cleanup.callback(env.close)
        environments.check_same_spaces(plan.env.name, environments.spaces_of(env), plan.spaces)
        self._keep_attributes_of(env)
        if picture_secs:
            env = self._camera = EpisodeCamera(env, picture_secs)
        return plan.domain.wrap(env, plan.config, self._policy, seed, lambda: self._version)

    def _explain_why_not_compiled(self) -> None:
        settings, is_first = self._plan.env, self._context.is_chief and not self._plan.attempt
        if is_first and settings.compiled and offers_compiled(self._env()):
            reason = self._why_not_compiled
            log.notice("The compiled version of {} is not used: {}", settings.name, reason)

    def _use_compiled(self) -> CompiledEnv | None:
        settings, context = self._plan.env, self._context
        if not (settings.compiled and settings.vectorization == "auto"):
            self._why_not_compiled = "env.vectorization is set"
            return None
        if settings.wrappers or settings.info_metrics or self._attributes:
            self._why_not_compiled = "it has no env.wrappers, env.attributes or env.info_metrics"
            return None
        self._why_not_compiled = (
            "it declines these arguments, "
            "or a wrapper, a subclass or a function may have changed it"
        )
        with as_input_error(f"env: {settings.name}", ValueError):
            compiled = find_compiled(environments.find(settings), self._env())
        if compiled and context.is_chief and not self._plan.attempt:
            log.notice(
                "A compiled version of {} stands in for training (env.compiled)", settings.name
            )
        if compiled and self._camera:
            env = self._build(1)  # with a new camera
            self._picture_player = _PicturePlayer(env, self._camera, self._policy, context)
        return compiled


def _set_on(batch: VectorEnv, values: Mapping[str, Any]) -> None:
    with as_input_error("env.attributes", AttributeError):
        set_attributes(batch, values)


class _PicturePlayer:
    """Steps an ordinary environment for its camera, since a compiled one cannot be drawn."""

    def __init__(
        self, env: VectorEnv, camera: EpisodeCamera, policy: Policy, context: RolloutContext
    ) -> None:
        selector = ActionSelector(policy, seed=context.seed, needs_values=False)
        unrecorded = dataclasses.replace(context, stopwatch=Stopwatch())
        self._runner = Runner(env, selector, _PICTURE_STEPS, unrecorded)
        self._camera, self._stopwatch = camera, context.stopwatch
        self._allowed_from = time.monotonic() - _FREE_SECS / _MAX_TIME_SHARE

    def play_if_due(self) -> None:
        while self._camera.is_due and (started := time.monotonic()) >= self._allowed_from:
            if self._runner.next_rollout(UNTRAINED) is None:
                break
            self._allowed_from += (time.monotonic() - started) / _MAX_TIME_SHARE
            self._stopwatch.lap("bookkeeping")
