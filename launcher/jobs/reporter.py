"""Sends a worker's metrics to the launcher and to TensorBoard."""

import math
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from a3c.actors.traffic import TrafficTotals
from a3c.rollout import Episode, ExperienceSource, Rollout, mean_metrics, mean_parts
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer
from launcher.jobs.summaries import Summaries
from launcher.protocol.messages import Channel, Report
from launcher.runs.episodes import RolloutEnd
from launcher.runs.journal import Journal

_REPORT_SECS = 1.0
_IDLE_SECS = 10.0
_HISTOGRAM_SECS = 120.0


class Reporter:
    """Collects a worker's metrics, and reports them about once a second."""

    def __init__(
        self,
        trainer: Trainer,
        source: ExperienceSource,
        stopwatch: Stopwatch,
        summaries: Summaries,
        journal: Journal,
        channel: Channel,
        is_chief: bool,
    ) -> None:
        self._trainer = trainer
        self._source = source
        self._traffic = TrafficTotals()
        self._stopwatch = stopwatch
        self._summaries = summaries
        self._journal = journal
        self._journaled: Rollout | None = None
        self._channel = channel
        self._metrics: defaultdict[str, list[float]] = defaultdict(list)
        self._episodes: list[Episode] = []
        self._rollouts: list[RolloutEnd] = []
        self._steps = 0
        self._idle_since: float | None = None
        self._has_unsent = False
        self._last: Report | None = None
        self._is_chief = is_chief  # the model and its histograms are written once for a cluster
        self._histograms_due = 0.0 if is_chief else math.inf

    def secure(self, rollout: Rollout) -> None:
        """Keeps a rollout's episodes safe from a kill. Call it once its steps have been counted."""
        if rollout.episodes and rollout is not self._journaled:
            self._journal.add(self._end_of(rollout), rollout.episodes)
            self._journaled = rollout

    def record(self, rollout: Rollout, updates: list[dict[str, float]]) -> None:
        if rollout.episodes:
            self.secure(rollout)
            self._rollouts.append(self._end_of(rollout))
            self._episodes += rollout.episodes
        self._steps += rollout.env_steps
        for metrics in updates:
            for name, value in metrics.items():
                if not math.isnan(value):  # undefined for that batch
                    self._metrics[name].append(value)
        self._has_unsent, self._idle_since = True, None
        if self._last is None or abs(time.time() - self._last.time) >= _REPORT_SECS:
            self.flush()

    def report_if_idle(self) -> None:
        """Reports now and then while nothing is trained, so that drops and dead actors show."""
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since >= _IDLE_SECS:
            self._has_unsent, self._idle_since = True, None
            self.flush()

    def flush(self) -> None:
        if not self._has_unsent:
            return
        phase_secs, of_source = self._stopwatch.take(), self._source.metrics()
        report = Report(
            time.time(),
            self._trainer.counters,
            {name: fmean(values) for name, values in self._metrics.items()},
            self._episodes,
            phase_secs if self._last else {},  # the first rollout's time is mostly compilation
            self._steps,
            of_source.get("traffic"),
            self._rollouts,
        )
        self._channel.send(report)
        self._journal.clear()
        self._write_scalars(report)
        self._write_non_scalars(report, of_source)
        self._metrics.clear()
        self._episodes, self._rollouts = [], []
        self._steps, self._has_unsent, self._last = 0, False, report

    def _end_of(self, rollout: Rollout) -> RolloutEnd:
        step, secs = self._trainer.counters.global_step, self._trainer.counters.training_secs
        return RolloutEnd(step, round(secs, 3), len(rollout.episodes))

    def _write_scalars(self, report: Report) -> None:
        step = report.counters.global_step
        self._summaries.scalars(step, "train", report.metrics)
        if report.episodes:
            score = fmean(episode.score for episode in report.episodes)
            length = fmean(episode.length for episode in report.episodes)
            means = mean_metrics(report.episodes) | {"return": score, "length": length}
            self._summaries.scalars(step, "episode", means)
            self._summaries.scalars(step, "reward", mean_parts(report.episodes))
        if report.traffic:
            self._traffic.add("", report.traffic, report.phase_secs)
            self._summaries.scalars(step, "pool", self._traffic.metrics())
        if self._last and (total := sum(report.phase_secs.values())):
            shares = {phase: seconds / total for phase, seconds in report.phase_secs.items()}
            self._summaries.scalars(step, "time_share", shares)
            speed = (step - self._last.counters.global_step) / total
            self._summaries.scalars(step, "cluster", {"steps_per_second": speed})

    def _write_non_scalars(self, report: Report, of_source: dict[str, Any]) -> None:
        step, weights = report.counters.global_step, self._trainer.weights
        if self._is_chief and self._last is None:
            self._summaries.model(weights, of_source.get("graph"))
        if report.time >= self._histograms_due:
            self._summaries.histograms(step, {name: v.numpy() for name, v in weights.items()})
            self._histograms_due = report.time + _HISTOGRAM_SECS
        self._summaries.histograms(step, of_source.get("histograms", {}))
        if frames := of_source.get("frames"):
            self._summaries.filmstrip(step, frames)
