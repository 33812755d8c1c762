"""A worker's metrics, on their way to the launcher and to TensorBoard."""

import math
import time
from collections import defaultdict
from statistics import fmean

from a3c.actors.source import PoolSource
from a3c.actors.traffic import TrafficTotals
from a3c.rollout import Episode, Rollout, mean_parts, win_rate
from a3c.stopwatch import Stopwatch
from a3c.training.trainer import Trainer
from launcher.jobs.experience import Player
from launcher.jobs.summaries import Summaries
from launcher.protocol.messages import Channel, Report

_REPORT_SECS = 1.0
_IDLE_SECS = 10.0
_HISTOGRAM_SECS = 120.0


class Reporter:
    def __init__(
        self,
        trainer: Trainer,
        source: Player | PoolSource,
        stopwatch: Stopwatch,
        summaries: Summaries,
        channel: Channel,
    ) -> None:
        self._trainer = trainer
        self._player = source if isinstance(source, Player) else None
        self._pool = source if isinstance(source, PoolSource) else None
        if self._pool:
            self._pool.while_waiting = self._report_if_idle
        self._traffic = TrafficTotals()
        self._ages: list[int] = []
        self._stopwatch = stopwatch
        self._summaries = summaries
        self._channel = channel
        self._metrics: defaultdict[str, list[float]] = defaultdict(list)
        self._episodes: list[Episode] = []
        self._steps = 0
        self._idle_since: float | None = None
        self._has_news = False
        self._last: Report | None = None
        self._is_chief = False
        self._histograms_due = math.inf

    def add_chief_duties(self) -> None:
        """The model, its histograms and the pictures need writing only once for a cluster."""
        self._is_chief, self._histograms_due = True, 0.0

    def record(self, rollout: Rollout, updates: list[dict[str, float]]) -> None:
        self._episodes += rollout.episodes
        self._steps += rollout.env_steps
        self._ages += rollout.extras.get("ages", ())
        for metrics in updates:
            for name, value in metrics.items():
                if not math.isnan(value):  # undefined for that batch
                    self._metrics[name].append(value)
        self._has_news, self._idle_since = True, None
        if self._last is None or abs(time.time() - self._last.time) >= _REPORT_SECS:
            self.flush()

    def _report_if_idle(self) -> None:
        """So that drops and dead actors show even while nothing is trained."""
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since >= _IDLE_SECS:
            self._has_news, self._idle_since = True, None
            self.flush()

    def flush(self) -> None:
        if not self._has_news:
            return
        phase_secs = self._stopwatch.take()
        report = Report(
            time.time(),
            self._trainer.counters,
            {name: fmean(values) for name, values in self._metrics.items()},
            self._episodes,
            phase_secs if self._last else {},  # the first rollout's time is mostly compilation
            self._steps,
            self._pool.take_traffic() if self._pool else None,
        )
        self._channel.send(report)
        self._write_scalars(report)
        self._write_occasional(report)
        self._metrics.clear()
        self._episodes, self._steps, self._has_news, self._last = [], 0, False, report

    def _write_scalars(self, report: Report) -> None:
        step = report.counters.global_step
        self._summaries.scalars(step, "train", report.metrics)
        if report.episodes:
            score = fmean(episode.score for episode in report.episodes)
            length = fmean(episode.length for episode in report.episodes)
            self._summaries.scalars(step, "episode", {"return": score, "length": length})
            self._summaries.scalars(step, "reward", mean_parts(report.episodes))
        if (wins := win_rate(report.episodes)) is not None:
            self._summaries.scalars(step, "episode", {"win_rate": wins})
        if report.traffic:
            self._traffic.add("", report.traffic, report.phase_secs)
            self._summaries.scalars(step, "pool", self._traffic.metrics())
        if self._ages:
            self._summaries.histograms(step, {"pool/weights_age": self._ages})
            self._ages = []
        if self._last and (total := sum(report.phase_secs.values())):
            shares = {phase: seconds / total for phase, seconds in report.phase_secs.items()}
            self._summaries.scalars(step, "time_share", shares)
            speed = (step - self._last.counters.global_step) / total
            self._summaries.scalars(step, "cluster", {"steps_per_second": speed})

    def _write_occasional(self, report: Report) -> None:
        step, weights = report.counters.global_step, self._trainer.weights
        if self._is_chief and self._last is None:
            self._summaries.model(
                weights, self._player.selector.step.graph if self._player else None
            )
        if report.time >= self._histograms_due:
            self._summaries.histograms(step, {name: v.numpy() for name, v in weights.items()})
            self._histograms_due = report.time + _HISTOGRAM_SECS
        if self._player and self._player.camera and (frames := self._player.camera.take()):
            self._summaries.filmstrip(step, frames)
