"""Makes batches of remote actors' rollouts. A worker with this source is a learner."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from logbook import Logger

from a3c.actors import links, wire
from a3c.actors.background import Background
from a3c.actors.pool import Pool
from a3c.actors.publisher import Publisher
from a3c.actors.steps import StepFormat, check_can_cut, cut
from a3c.actors.traffic import Traffic
from a3c.algorithms.normalization import RunningReturns
from a3c.config.actors import ActorSettings
from a3c.config.endpoints import Endpoint
from a3c.config.trainer import TrainerSettings
from a3c.rollout import Episode, ExperienceSource, Rollout, RolloutContext

log = Logger(__name__)

_POLL_SECS = 0.1
_WARNING_SECS = 60.0


class PoolSource(ExperienceSource):
    """Draws batches from a pool that a thread fills. Only the chief has a `publisher`."""

    def __init__(
        self,
        endpoint: Endpoint,
        step_format: StepFormat,
        settings: ActorSettings,
        trainer: TrainerSettings,
        context: RolloutContext,
        width: int,
        publisher: Publisher | None,
        while_waiting: Callable[[], object],
    ) -> None:
        self._endpoint, self._format, self._width = endpoint, step_format, width
        self._settings, self._trainer = settings, trainer
        self._publisher, self._while_waiting = publisher, while_waiting
        self._stopwatch, self._should_stop = context.stopwatch, context.should_stop
        self._thread: Background | None = None
        self._ages: list[int] = []  # of the weights that played each sequence, in updates
        self._received_at = time.monotonic()  # or when the pool was last full
        self._warned_at: dict[str, float] = {}
        self._changed = threading.Condition()  # guards all below
        self._pool: Pool[wire.Arrays] = Pool(settings, width, context.seed)
        self._traffic = Traffic()
        self._episodes: list[Episode] = []
        self._uncounted_steps = 0

    def next_rollout(self, version: int) -> Rollout | None:
        # Not sooner: a learner still waiting for the model would take the chief's rollouts.
        self._thread = self._thread or Background(self._endpoint, self._fill)
        while not self._should_stop():
            self._thread.check()
            if time.monotonic() - self._received_at > _WARNING_SECS:
                self._warn("waiting", f"No rollouts are coming from actors at {self._endpoint}")
            if self._publisher:
                self._publisher.offer(version)
            with self._changed:
                self._traffic.dropped["stale"] += self._pool.drop_stale(version) / self._width
                batch = self._pool.take()
                self._changed.notify_all()
                if batch:
                    break
                self._changed.wait(_POLL_SECS)
            self._stopwatch.lap("waiting")
            self._while_waiting()
        else:
            return None
        self._stopwatch.lap("waiting")

        versions, sequences = zip(*batch, strict=True)
        rollout = self._format.to_rollout(sequences, round(fmean(versions)))
        self._ages += [max(0, version - own) for own in versions]
        with self._changed:
            self._traffic.consumed_steps += rollout.num_steps
            episodes, self._episodes = self._episodes, []
            steps, self._uncounted_steps = self._uncounted_steps, 0
        self._stopwatch.lap("batching")
        return dataclasses.replace(rollout, episodes=episodes, new_steps=steps)

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        if self._publisher:
            self._publisher.attributes = dict(values)

    def metrics(self) -> dict[str, Any]:
        with self._changed:
            traffic, self._traffic = self._traffic, Traffic(backlog=self._traffic.backlog)
            traffic.pooled = self._pool.num_new / self._width
        ages, self._ages = self._ages, []
        return {"traffic": traffic, "histograms": {"pool/weights_age": ages} if ages else {}}

    def close(self) -> None:
        for part in (self._thread, self._publisher):
            if part:
                part.close()

    def _fill(self, link: links.Link) -> None:
        with self._changed:
            has_room = self._changed.wait_for(lambda: not self._pool.is_full, _POLL_SECS)
        if not has_room:
            self._received_at = time.monotonic()
            link.keep_alive()
        elif (content := link.receive()) is not None:
            try:
                self._admit(wire.decode_experience(content, self._settings.max_message_bytes))
            except wire.BadMessage as problem:
                with self._changed:
                    self._traffic.dropped[problem.fault] += 1
                self._warn(problem.fault, f"Dropped an actor's message: {problem}")
        with self._changed:
            self._traffic.backlog = link.backlog

    def _admit(self, experience: wire.Experience) -> None:
        steps = self._format.checked(experience.steps)
        check_can_cut(steps, self._trainer.rollout_length, self._settings.max_message_bytes)
        if "returns" not in steps:
            returns = RunningReturns(self._trainer.discount)(steps["rewards"], steps["starts"])
            steps["returns"] = returns.astype(steps["rewards"].dtype)
        sequences = list(cut(steps, self._trainer.rollout_length))
        count = int(steps["valid"].sum())
        with self._changed:
            self._received_at = time.monotonic()
            self._pool.add(experience.version, sequences)
            if experience.version >= 0:
                self._episodes += experience.episodes
                self._uncounted_steps += count
                self._traffic.received_steps += count
            if experience.actor not in self._traffic.actors:
                self._traffic.actors.append(experience.actor)
            self._changed.notify_all()

    def _warn(self, topic: str, text: str) -> None:
        if time.monotonic() - self._warned_at.get(topic, -math.inf) >= _WARNING_SECS:
            self._warned_at[topic] = time.monotonic()
            log.warning("{}", text)
