"""Takes one trial of a sweep through the training and the scoring of each seed."""

import functools
from collections.abc import Callable
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import TrialState

from a3c.errors import InputError
from a3c.storage import python_objects
from launcher.monitoring.monitor import Callback
from launcher.runs.result import RunResult
from launcher.series.directory import Series
from launcher.series.pool import Job
from launcher.series.scoring import RUINED, score_run
from launcher.series.search import Pruning


class Attempt:
    """Hands out a trial's jobs, and tells the study how it went once all are done."""

    def __init__(
        self,
        series: Series,
        trial: optuna.Trial,
        values: dict[str, Any],
        seeds: list[int],
        metric: str,
        callbacks: list[Callback],
    ) -> None:
        self._series, self._trial, self._values = series, trial, values
        self._seeds, self._metric, self._callbacks = seeds, metric, callbacks
        self._scores: dict[int, float] = {}
        self._error: Exception | None = None
        self._pruning: Pruning | None = None
        self._ready: list[Job] = []
        self._running = 0
        try:
            self._config = config = series.config_with(values)
        except InputError as error:
            self._error = error
            self._conclude()
            return
        if series.config.sweep and series.config.sweep.prune:
            key = "evaluation_return" if config.evaluation else "episode_return"
            self._pruning = Pruning(trial, config.run.budget, key)
        # With pruning, the other seeds wait to see whether the first is stopped.
        self._ready = [self._training(seed) for seed in (seeds[:1] if self._pruning else seeds)]

    def next_job(self) -> Job | None:
        """Returns a job that can start now, if there is one."""
        if not self._ready:
            return None
        self._running += 1
        return self._ready.pop(0)

    def _training(self, seed: int) -> Job:
        name = run_name(self._trial.number, seed)
        work = functools.partial(self._series.train, name, self._values | {"run.seed": seed})
        pruning = [self._pruning] if self._pruning and seed == self._seeds[0] else []
        finish = functools.partial(self._finish, self._after_training, seed)
        return Job(name, work, self._callbacks + pruning, finish)

    def _after_training(self, seed: int, result: RunResult) -> None:
        if self._pruning and seed == self._seeds[0]:
            if self._pruning.has_pruned:
                return
            self._ready += map(self._training, self._seeds[1:])
        series, config, metric = self._series, self._config, self._metric
        objects: dict[str, Any] = {}
        python_objects.to_plain(config.as_data(), objects)
        scoring = Job(
            run_name(self._trial.number, seed),
            lambda _: score_run(series, config, result, metric),
            [],
            functools.partial(self._finish, self._scores.__setitem__, seed),
            list(objects.values()),
        )
        self._ready.insert(0, scoring)

    def _finish(self, take: Callable[[int, Any], None], seed: int, outcome: Any) -> None:
        self._running -= 1
        if isinstance(outcome, Exception):
            self._error, self._ready = self._error or outcome, []
        elif not self._error:
            take(seed, outcome)
        if not (self._running or self._ready):
            self._conclude()

    def _conclude(self) -> None:
        trial, name = self._trial, f"Trial {self._trial.number + 1}"
        if self._error:
            print(f"{name} failed: {self._error}", flush=True)
            trial.set_user_attr("error", str(self._error).partition("\n")[0])
            trial.study.tell(trial, state=TrialState.FAIL)
        elif self._pruning and self._pruning.has_pruned:
            print(f"{name} was pruned", flush=True)
            trial.study.tell(trial, state=TrialState.PRUNED)
        else:
            scores = [self._scores[seed] for seed in self._seeds]
            if RUINED in scores:
                print(f"{name} ruined the account on validation", flush=True)
            else:
                print(f"{name} has a validation {self._metric} of {fmean(scores):.4g}", flush=True)
            trial.set_user_attr("scores", scores)
            trial.study.tell(trial, fmean(scores))


def run_name(number: int, seed: int) -> str:
    return f"trial-{number + 1}/seed-{seed}"
