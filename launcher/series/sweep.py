"""Trains with many settings, and chooses among them on validation."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from a3c.errors import InputError, as_input_error
from a3c.storage.files import replacing
from a3c.storage.saved_run import PROFILE_FILE
from envs.trading.backtest.search import SearchTest, assess_search
from envs.trading.data.market import Market, load_market
from envs.trading.data.sampling import list_episodes
from launcher.config.applicability import ignored_settings
from launcher.config.schema import Config
from launcher.domains import environments
from launcher.loading.source import ConfigSource
from launcher.monitoring.monitor import Callback
from launcher.runs.files import write_json
from launcher.runs.result import RunError
from launcher.series.attempt import Attempt, run_name
from launcher.series.directory import Series, lacks
from launcher.series.parallelism import choose_pool
from launcher.series.pool import Job
from launcher.series.scoring import RETURNS_FILE, RUINED
from launcher.series.search import Search, Space
from launcher.series.sweep_result import Sweep, summarise, with_doubts
from launcher.trading.arguments import trading_settings
from launcher.trading.trial_log import TRIALS_FILE

_CORNERS_CHECKED = 100


def sweep(
    config: ConfigSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Iterable[Callback] = (),
    trust: bool = False,
) -> Sweep:
    """Runs the trials of the config's `sweep` section, and chooses the best.

    Called again, it goes on from where it was stopped, and retries the trials that failed.

    Args:
        config: the path of a YAML file, or the same mapping.
        overrides: values by dotted key, as `--set` gives them.
        callbacks: as for `Launcher`, called for every run.
        trust: allows unpickling when `config` is a run's own `config.yaml`.

    Returns:
        The trials, and the one that was chosen.
    """
    return run_sweep(Series("sweep", config, overrides, trust), list(callbacks))


def run_sweep(series: Series, callbacks: list[Callback]) -> Sweep:
    return _Sweeper(series, callbacks).run()


class _Sweeper:
    def __init__(self, series: Series, callbacks: list[Callback]) -> None:
        settings = series.config.sweep
        if settings is None or not (settings.parameters or settings.seeds):
            raise InputError("the config needs sweep.parameters, or sweep.seeds")
        if settings.metric and not series.is_trading:
            raise InputError("sweep.metric is for Trading-v0; other tasks are scored by return")
        self._series, self._settings, self._callbacks = series, settings, callbacks
        self._metric = settings.metric or ("sharpe" if series.is_trading else "return")
        self._seeds = list(dict.fromkeys(settings.seeds or [series.config.run.seed or 0]))
        self._space = Space(settings)

    def run(self) -> Sweep:
        series = self._series
        configs = self._check_space()
        market = self._load_prices()
        runs = self._space.trials * len(self._seeds)
        pool = choose_pool(self._settings.parallel, configs, runs)
        with series.claimed(market):
            if not any(series.path.glob("*/*/checkpoints")):  # nothing to keep of an earlier try
                (series.path / "study.jsonl").unlink(missing_ok=True)
            search = Search(self._space, series.path / "study.jsonl", series.config.run.seed)
            if count := search.reopen_failed():
                print(f"Failed trials to retry: {count}", flush=True)
            self._report_unshared_keys()
            try:
                pool.run(functools.partial(next, self._jobs(search, market)))
            finally:
                self._count_trials({"trials": len(search.study.trials)})
            test = self._assess(search.study)
            for name in (TRIALS_FILE, PROFILE_FILE):
                series.upload(series.path.glob(f"trial-*/seed-*/{name}"))
            return self._conclude(search.study, test)

    def _jobs(self, search: Search, market: Market | None) -> Iterator[Job | None]:
        """Yields the next job, or None while there is none. Trials under way come first."""
        digest = market.digest() if market else None
        trials, attempts = search.trials(), list[Attempt]()
        while True:
            job = next(filter(None, (attempt.next_job() for attempt in attempts)), None)
            if job or not (trial := next(trials, None)):
                yield job
                continue
            if (now := self._load_prices()) and now.digest() != digest:
                raise InputError("the prices have changed during the sweep: restore them")
            self._count_trials({"trials": len(search.study.trials)})
            attempts.append(self._attempt(trial))

    def _attempt(self, trial: optuna.Trial) -> Attempt:
        params = self._space.suggest(trial)
        shown = ", ".join(
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in params.items()
        )
        print(f"Trial {trial.number + 1} of {self._space.trials}: {shown}", flush=True)
        values = self._space.values(params)
        return Attempt(self._series, trial, values, self._seeds, self._metric, self._callbacks)

    def _report_unshared_keys(self) -> None:
        given = [f"trainer.{name}" for name in self._series.trainer_section()]
        for label, algorithm in self._space.algorithms.items():
            keys = dict.fromkeys([*given, *self._space.parameters])
            if lacking := [key for key in keys if lacks(algorithm, key)]:
                print(f"The trials of {label} leave out {', '.join(lacking)}", flush=True)

    def _count_trials(self, counts: dict[str, float]) -> None:
        for run_dir in self._series.path.glob("trial-*/seed-*"):
            write_json(run_dir / TRIALS_FILE, counts)

    def _assess(self, study: optuna.Study) -> SearchTest | None:
        """Tests the search by its trials' returns on validation, each the mean over its seeds."""
        series = []
        for trial in study.get_trials(states=[TrialState.COMPLETE]):
            runs = [self._series.path / run_name(trial.number, seed) for seed in self._seeds]
            with contextlib.suppress(OSError, ValueError):  # only trading runs have the file
                own = [np.load(run / RETURNS_FILE) for run in runs]
                if trial.value != RUINED:
                    series.append(np.mean(own, axis=0))
        # Warm-up may shorten some at the start. Bars of different sizes cannot be compared.
        length = min(map(len, series), default=0)
        if not length or any(key.startswith("env.kwargs.data") for key in self._space.parameters):
            return None
        if test := assess_search(np.column_stack([own[-length:] for own in series])):
            independent = test.independent_trials + len(study.trials) - len(series)
            self._count_trials({"trials": len(study.trials), "independent": independent})
        return test

    def _conclude(self, study: optuna.Study, test: SearchTest | None) -> Sweep:
        """Links `chosen` to the best trial's run, and warns of what weakens that choice."""
        chosen = self._series.path / "chosen"
        completed, failed = (
            study.get_trials(states=[state]) for state in (TrialState.COMPLETE, TrialState.FAIL)
        )
        if failed:
            failures = (
                f"{len(failed)} of {len(study.trials)} trials failed, and are retried if the "
                f"sweep is run again. The first: {failed[0].user_attrs.get('error')}"
            )
            if not completed:
                raise RunError(f"no trial of the sweep was completed. {failures}")
            warnings.warn(failures, stacklevel=1)
        if study.best_value == RUINED:
            chosen.unlink(missing_ok=True)
            raise RunError("every completed trial was ruined on validation, so none is chosen")
        with replacing(chosen, durable=False) as draft:
            draft.symlink_to(run_name(study.best_trial.number, self._seeds[0]))
        result = summarise(study, self._space, self._seeds, self._metric, chosen, test)
        return with_doubts(result, self._series.config.env.kwargs.get("trusted_features", []))

    def _check_space(self) -> list[Config]:
        """Returns the valid configs at the space's corners, and warns of a key without effect."""
        configs, errors = [], []
        ignored = dict.fromkeys(self._space.parameters, "")
        for corner in itertools.islice(self._space.corners(), _CORNERS_CHECKED):
            try:
                config = self._series.config_with(self._space.values(corner))
                reasons = self._ignored_in(config) if ignored.keys() & corner else {}
            except InputError as error:
                errors.append(error)
                continue
            configs.append(config)
            for key in ignored.keys() & corner:
                if key in reasons:
                    ignored[key] = reasons[key]
                else:
                    del ignored[key]
        if errors and not configs:
            raise InputError(f"sweep.parameters: {errors[0]}")
        for key, reason in ignored.items():
            if reason:
                message = f"The sweep varies {key}, which has no effect: {reason}"
                warnings.warn(message, stacklevel=1)
        return configs

    def _ignored_in(self, config: Config) -> dict[str, str]:
        """Returns the dotted keys that have no effect on a trial, each with the reason."""
        space = None
        if any(key.startswith("policy.") for key in self._space.parameters):
            space = environments.probe_spaces(config.env)[0]
        reasons = ignored_settings(config, observation_space=space)
        if self._series.is_trading:
            own = trading_settings(config.env, {}, "env.kwargs").without_effect()
            reasons |= {f"env.kwargs.{name}": reason for name, reason in own.items()}
        return reasons

    def _load_prices(self) -> Market | None:
        """Returns a trading sweep's prices, which must have a validation split."""
        if not self._series.is_trading:
            return None
        settings = trading_settings(self._series.config.env, {"split": "validation"}, "env.kwargs")
        with warnings.catch_warnings(action="ignore"), as_input_error("env.kwargs"):  # as runs warn
            market = load_market(settings)
            list_episodes(market, settings.in_one_pass(), first_usable=0)
        return market
