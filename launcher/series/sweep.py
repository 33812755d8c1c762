"""Trains with many settings, and chooses among them on validation."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from a3c.errors import InputError, as_input_error
from a3c.storage.files import replacing, write_atomically
from a3c.storage.saved_run import PROFILE_FILE
from envs.trading.backtest.playing import play
from envs.trading.backtest.search import SearchTest, assess_search
from envs.trading.data.market import Market, load_market
from envs.trading.data.sampling import list_episodes
from envs.trading.env.record import Record
from launcher.agents.evaluate import evaluate
from launcher.config.applicability import TaskFacts, ignored_settings
from launcher.config.schema import Config
from launcher.domains import environments
from launcher.loading.config import ConfigSource
from launcher.monitoring.monitor import Callback
from launcher.runs.files import write_json
from launcher.runs.result import RunError, RunResult
from launcher.series.directory import Series
from launcher.series.search import Pruning, Search, Space
from launcher.series.sweep_result import RUINED, Sweep, summarise
from launcher.trading.arguments import trading_settings
from launcher.trading.saved_run import TradingRun
from launcher.trading.trial_log import TRIALS_FILE

_RETURNS_FILE = "validation_returns.npy"
_CORNERS_CHECKED = 100
_SCORING_SEED = 1  # not `evaluate`'s default, whose episodes must not have made the choice


def sweep(
    config: ConfigSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Iterable[Callback] = (),
    trust: bool = False,
) -> Sweep:
    """Runs the trials of the config's `sweep` section, one after another.

    The arguments are those of `Launcher`. Called again, it goes on from where it was stopped,
    and retries the trials that failed.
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
        self._check_space()
        market = self._load_prices()
        digest = market.digest() if market else None
        with series.claimed(market):
            if not any(series.path.glob("*/*/checkpoints")):  # nothing to keep of an earlier try
                (series.path / "study.jsonl").unlink(missing_ok=True)
            search = Search(self._space, series.path / "study.jsonl", series.config.run.seed)
            if count := search.reopen(lambda trial: trial.state == TrialState.FAIL):
                print(f"Failed trials to retry: {count}", flush=True)
            if count := search.reopen(self._is_unchecked_for_ruin):
                print(
                    f"Trials to score again, so that losses rank below gains: {count}", flush=True
                )
            for trial in search.trials():
                if (now := self._load_prices()) and now.digest() != digest:
                    raise InputError("the prices have changed during the sweep: restore them")
                try:
                    search.study.tell(trial, *self._attempt(trial))
                finally:
                    self._count_trials({"trials": len(search.study.trials)})
            test = self._assess(search.study)
            for name in (TRIALS_FILE, PROFILE_FILE):
                series.upload(series.path.glob(f"trial-*/seed-*/{name}"))
            return self._conclude(search.study, test)

    def _count_trials(self, counts: dict[str, float]) -> None:
        for run_dir in self._series.path.glob("trial-*/seed-*"):
            write_json(run_dir / TRIALS_FILE, counts)

    def _assess(self, study: optuna.Study) -> SearchTest | None:
        """Tests the search by its trials' returns on validation, each the mean over its seeds."""
        series = []
        for trial in study.get_trials(states=[TrialState.COMPLETE]):
            runs = [self._series.path / _run_name(trial.number, seed) for seed in self._seeds]
            with contextlib.suppress(OSError, ValueError):  # only trading runs have the file
                own = [np.load(run / _RETURNS_FILE) for run in runs]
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
            draft.symlink_to(_run_name(study.best_trial.number, self._seeds[0]))
        return summarise(study, self._space, self._metric, chosen, test)

    def _is_unchecked_for_ruin(self, trial: FrozenTrial) -> bool:
        """Says whether a release that gave a ruined account a Sharpe ratio scored this trial."""
        is_scored = self._series.is_trading and trial.state == TrialState.COMPLETE
        return is_scored and "ruined" not in trial.user_attrs

    def _check_space(self) -> None:
        """Refuses a space with no valid combination, and warns of a key without effect."""
        errors, ignored = [], dict.fromkeys(self._space.parameters, "")
        for corner in itertools.islice(self._space.corners(), _CORNERS_CHECKED):
            try:
                reasons = self._ignored_in(self._series.config_with(self._space.values(corner)))
            except InputError as error:
                errors.append(error)
                continue
            if not (ignored := {key: reasons[key] for key in ignored if key in reasons}):
                return
        if errors and not any(ignored.values()):
            raise InputError(f"sweep.parameters: {errors[0]}")
        for key, reason in ignored.items():
            warnings.warn(f"The sweep varies {key}, which has no effect: {reason}", stacklevel=1)

    def _ignored_in(self, config: Config) -> dict[str, str]:
        """Returns the dotted keys that have no effect on a trial, each with the reason."""
        space = None
        if any(key.startswith("policy.") for key in self._space.parameters):
            space = environments.probe_spaces(config.env)[0]
        reasons = ignored_settings(config, TaskFacts(observation_space=space))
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

    def _attempt(self, trial: optuna.Trial) -> tuple[float | None, TrialState]:
        params = self._space.suggest(trial)
        shown = ", ".join(
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in params.items()
        )
        print(f"Trial {trial.number + 1} of {self._space.trials}: {shown}", flush=True)
        try:
            scores = self._score_each_seed(trial, self._space.values(params))
        except (InputError, RunError) as error:
            print(f"The trial failed: {error}", flush=True)
            trial.set_user_attr("error", str(error).partition("\n")[0])
            return None, TrialState.FAIL
        if scores is None:
            print("The trial was pruned", flush=True)
            return None, TrialState.PRUNED
        if RUINED in scores:
            print("The account was ruined on validation", flush=True)
        else:
            print(f"Validation {self._metric}: {fmean(scores):.4g}", flush=True)
        trial.set_user_attr("scores", scores)
        trial.set_user_attr("ruined", RUINED in scores)
        return fmean(scores), TrialState.COMPLETE

    def _score_each_seed(self, trial: optuna.Trial, values: dict[str, Any]) -> list[float] | None:
        """Returns the score of each seed's run, or None if the first is pruned."""
        config, scores = self._series.config_with(values), list[float]()
        key = "evaluation_return" if config.evaluation else "episode_return"
        pruning = Pruning(trial, config.run.budget, key)
        for seed in self._seeds:
            is_prunable = self._settings.prune and not scores
            callbacks = self._callbacks + ([pruning] if is_prunable else [])
            name = _run_name(trial.number, seed)
            result = self._series.train(name, values | {"run.seed": seed}, callbacks)
            if pruning.has_pruned:
                return None
            scores.append(self._score(config, result))
        return scores

    def _score(self, config: Config, result: RunResult) -> float:
        if self._series.is_trading:
            return self._score_on_validation_split(config, result.run_dir)
        if result.best_return is not None:
            return result.best_return
        return evaluate(result.run_dir, seed=_SCORING_SEED, trust=self._series.trust).mean_return

    def _score_on_validation_split(self, config: Config, run_dir: Path) -> float:
        """Scores by money, since trials may differ in their rewards."""
        run = TradingRun.open(run_dir, trust=self._series.trust, env=config.env)
        changes = config.evaluation.env_kwargs if config.evaluation else {}
        run = run.changed({"split": "validation"} | changes)
        with warnings.catch_warnings(action="ignore"), as_input_error():  # as the run has warned
            market = load_market(run.settings)
        record = play([run.leg(market)], run.settings).record
        profile = run.profile.validated_on(market).model_dump_json()
        write_atomically(run_dir / PROFILE_FILE, profile.encode())
        with replacing(run_dir / _RETURNS_FILE) as draft, draft.open("wb") as file:
            np.save(file, record.excess_returns)
        return trading_score(record, self._metric)


def trading_score(record: Record, metric: str) -> float:
    """Returns the metric, such that ruin ranks last and no loss ranks above never trading."""
    if record.is_ruined:
        return RUINED
    figures = record.summary()
    score = figures[metric] or 0.0
    if score > 0 > figures["total_return"]:  # 100 to 1 to 3 has a positive mean return
        log_returns = np.diff(np.log(record.equity))
        return float(log_returns.mean() / log_returns.std(ddof=1) * math.sqrt(record.bars_per_year))
    return score


def _run_name(number: int, seed: int) -> str:
    return f"trial-{number + 1}/seed-{seed}"
