"""Plays episodes only for their pictures, since a compiled environment cannot be drawn."""

import dataclasses
import time

from gymnasium.vector import VectorEnv

from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.networks.policy import Policy
from a3c.rollout import UNTRAINED, RolloutContext
from a3c.stopwatch import Stopwatch
from envs.rendering.camera import EpisodeCamera

_STEPS = 64  # at a time
_FREE_SECS, _MAX_TIME_SHARE = 0.5, 0.01


class PicturePlayer:
    """Steps an ordinary environment while its camera wants an episode, in a small share of time."""

    def __init__(
        self, env: VectorEnv, camera: EpisodeCamera, policy: Policy, context: RolloutContext
    ) -> None:
        selector = ActionSelector(policy, seed=context.seed, needs_values=False)
        unrecorded = dataclasses.replace(context, stopwatch=Stopwatch())
        self._runner = Runner(env, selector, _STEPS, unrecorded)
        self._camera, self._stopwatch = camera, context.stopwatch
        self._allowed_from = time.monotonic() - _FREE_SECS / _MAX_TIME_SHARE

    def play_if_due(self) -> None:
        while self._camera.is_due and (started := time.monotonic()) >= self._allowed_from:
            if self._runner.next_rollout(UNTRAINED) is None:
                break
            self._allowed_from += (time.monotonic() - started) / _MAX_TIME_SHARE
            self._stopwatch.lap("bookkeeping")
