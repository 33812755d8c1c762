"""Trains on the past and trades on what follows, fold after fold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from a3c.errors import InputError, as_input_error
from envs.trading.backtest.baselines import fitted_targets
from envs.trading.backtest.ensemble import trade_mean_position
from envs.trading.backtest.figures import period
from envs.trading.backtest.playing import BacktestRun, Leg, play
from envs.trading.backtest.result import Backtest, conclude
from envs.trading.data.market import Market, load_market
from envs.trading.env import performance
from launcher.config.series import WalkForwardSettings
from launcher.loading.source import ConfigSource
from launcher.monitoring.monitor import Callback
from launcher.series.directory import Series
from launcher.series.earlier_sweep import account_for_sweep
from launcher.series.folds import Fold, cut_folds
from launcher.trading.arguments import trading_settings
from launcher.trading.backtest import collected_warnings, publish
from launcher.trading.comparisons import own_comparisons
from launcher.trading.saved_run import TradingRun
from launcher.trading.trial_log import check_trials, record_backtest

_MAY_VARY = (
    "features",
    "window",
    "reward",
    "potential",
    "shaping",
    "episode_",
    "recency_half_life",
)


def walk_forward(
    config: ConfigSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Iterable[Callback] = (),
    baselines: Any = (),
    benchmark: Any = None,
    factors: Any = None,
    trials: int | None = None,
    trust: bool = False,
) -> Backtest:
    """Trains an agent for each fold, and backtests them in turn on one account.

    Called again, it goes on from where it was stopped.

    Args:
        config: the path of a YAML file, or the same mapping.
        overrides: values by dotted key, as `--set` gives them.
        callbacks: as for `Launcher`, called for every run.
        baselines: your own strategies to compare with, as for `backtest`.
        benchmark: as for `backtest`.
        factors: as for `backtest`.
        trials: how many configs were tried before this one. A sweep in the same `log_dir` counts
            by itself, if the config has the settings that it chose.
        trust: allows unpickling when `config` is a run's own `config.yaml`.

    Returns:
        The backtest of all the folds, with a row for each in its `folds`.
    """
    check_trials(trials)
    series, callbacks = Series("walk_forward", config, overrides, trust), list(callbacks)
    if not series.is_trading:
        raise InputError(f"walk-forward needs Trading-v0, not {series.config.env.name}")
    plan, env = series.config.walk_forward or WalkForwardSettings(), series.config.env
    with collected_warnings() as notes:
        whole = trading_settings(env, {"split": None}, "env.kwargs")
        with as_input_error("env.kwargs"):
            market = load_market(whole)
        account = whole.in_one_pass()
        own = own_comparisons(market, account, market.instruments, baselines, benchmark, factors)
    folds = cut_folds(market, plan, validates=series.config.evaluation is not None or plan.sweep)
    if plan.sweep:
        _check_swept_keys(series)

    with series.claimed(market):
        trained: list[_Trained] = []
        for number, fold in enumerate(folds, 1):
            tested = period(*market.times[[fold.test, fold.stop - 1]])
            print(f"Fold {number} of {len(folds)}, to be tested on {tested}", flush=True)
            dates = {f"env.kwargs.{key}": value for key, value in _dates(market, fold).items()}
            if plan.sweep:
                trained.append(_sweep_fold(series, f"fold-{number}", dates, callbacks))
            else:
                earlier = trained[-1].runs if plan.warm_start and trained else []
                trained.append(_train_fold(series, f"fold-{number}", dates, earlier, callbacks))

        by_seed = list(zip(*(one.runs for one in trained), strict=True))
        fitted: dict[str, np.ndarray] = {}

        def legs(runs: Sequence[TradingRun]) -> Iterator[Leg]:
            for run, fold in zip(runs, folds, strict=True):
                # The account stays open past the fold, to the end of the whole period.
                start = run.env.kwargs["splits"][1]
                tested = run.changed({"split": None, "period": (start, whole.period[1])})
                leg = tested.leg(market.split(tested.settings))._replace(stop=fold.stop)
                if runs is by_seed[0]:
                    training = leg.data.over(market.split(run.settings), run.settings)
                    for name, new in fitted_targets(training, leg.data, run.settings).items():
                        fitted.setdefault(name, new)[fold.test :] = new[fold.test :]
                yield leg

        with collected_warnings() as more_notes:
            members = [play(legs(runs), account) for runs in by_seed]
            played = trade_mean_position(members)
            overlaps = [
                run.profile.warn_of_overlap(market, range(fold.test, fold.stop))
                for run, fold in zip(by_seed[0], folds, strict=True)
            ]
            swept = 1 if plan.sweep else account_for_sweep(series, market, played.span)
            counted = record_backtest(series.path, market, played, max(trials or 1, swept))
        names = [run.run.path.name for run in trained[0].runs]
        records = {name: member.record for name, member in zip(names, members, strict=True)}
        table = _fold_table(by_seed[0], folds, played)
        result = conclude(
            played,
            series.path,
            title=f"{series.path.parent.name}: a walk-forward test",
            trials=counted,
            notes=list(dict.fromkeys(notes + more_notes)),
            is_in_sample=any(overlaps),
            folds=table.join(pd.DataFrame([one.chosen for one in trained], table.index)),
            comparisons=replace(
                own, targets=fitted | dict(own.targets), members=records if len(records) > 1 else {}
            ),
        )
        return publish(result)


class _Trained(NamedTuple):
    """Holds a fold's run of each seed, and the settings that its sweep chose."""

    runs: list[TradingRun]
    chosen: dict[str, Any]


def _train_fold(
    series: Series,
    name: str,
    dates: dict[str, Any],
    earlier: list[TradingRun],
    callbacks: list[Callback],
) -> _Trained:
    seeds = series.config.walk_forward and series.config.walk_forward.seeds
    each = {f"{name}/seed-{seed}": {"run.seed": seed} for seed in seeds or ()} or {name: {}}
    runs, env = [], series.config_with(dates).env
    for index, (folder, changes) in enumerate(each.items()):
        start = {"run.initial_ckpt_dir": earlier[index].run.path} if earlier else {}
        run_dir = series.train(folder, dates | changes | start, callbacks).run_dir
        runs.append(TradingRun.open(run_dir, trust=series.trust, env=env))
    return _Trained(runs, {})


def _sweep_fold(
    series: Series, name: str, dates: dict[str, Any], callbacks: list[Callback]
) -> _Trained:
    from launcher.series.sweep import run_sweep  # Optuna is slow to import

    assert series.config.walk_forward
    seeds = {"sweep.seeds": listed} if (listed := series.config.walk_forward.seeds) else {}
    result = run_sweep(series.inside(name, "sweep", dates | seeds), callbacks)
    env = series.config_with(dates | result.parameters).env
    run_dirs = sorted(result.run_dir.resolve().parent.glob("seed-*"))
    runs = [TradingRun.open(run_dir, trust=series.trust, env=env) for run_dir in run_dirs]
    return _Trained(runs, result.parameters)


def _check_swept_keys(series: Series) -> None:
    for key in series.config.sweep.parameters if series.config.sweep else ():
        if key.startswith("env.") and not key.removeprefix("env.kwargs.").startswith(_MAY_VARY):
            raise InputError(f"{key} cannot be swept within folds, since all trade one account")


def _dates(market: Market, fold: Fold) -> dict[str, Any]:
    """Returns the arguments that make the fold an ordinary run, with splits of its own."""
    start, validation, test, stop = (
        market.local_times[bar].isoformat() if bar < len(market.times) else None for bar in fold
    )
    return {"period": [start, stop], "splits": [validation, test]}


def _fold_table(runs: Sequence[TradingRun], folds: list[Fold], played: BacktestRun) -> pd.DataFrame:
    """Tabulates the returns that follow from each fold's decisions. After ruin there are none."""
    rows, first, record = [], played.span.start - 1, played.record
    for run, fold in zip(runs, folds, strict=True):
        equity = record.equity[max(0, fold.test - first) : max(0, fold.stop - first) + 1]
        returns = record.excess_returns[max(0, fold.test - first) : max(0, fold.stop - first)]
        rows.append(
            {
                "train_start": pd.Timestamp(run.profile.trained_on.times[0]),
                "train_end": pd.Timestamp(run.profile.trained_on.times[-1]),
                "test_start": played.data.times[fold.test],
                "test_end": played.data.times[fold.stop - 1],
                "total_return": equity[-1] / equity[0] - 1 if len(returns) else None,
                "sharpe": performance.sharpe_ratio(returns, record.bars_per_year),
            }
        )
    table = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="fold"))
    return table.astype({"total_return": float, "sharpe": float})
