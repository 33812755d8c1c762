"""Trains on the past and trades on what follows, fold after fold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from a3c.errors import InputError, as_input_error
from envs.trading.backtest.figures import period
from envs.trading.backtest.playing import BacktestRun, Leg, play
from envs.trading.backtest.result import Backtest, conclude
from envs.trading.data.market import Market, load_market
from envs.trading.env import performance
from launcher.config.series import WalkForwardSettings
from launcher.loading.config import ConfigSource
from launcher.monitoring.monitor import Callback
from launcher.series.directory import Series
from launcher.series.earlier_sweep import account_for_sweep
from launcher.series.folds import Fold, cut_folds
from launcher.trading.arguments import trading_settings
from launcher.trading.backtest import collected_warnings, publish
from launcher.trading.saved_run import TradingRun
from launcher.trading.trial_log import check_trials, record_backtest


def walk_forward(
    config: ConfigSource,
    *,
    overrides: Mapping[str, Any] | None = None,
    callbacks: Iterable[Callback] = (),
    trials: int | None = None,
    trust: bool = False,
) -> Backtest:
    """Trains an agent for each fold, and backtests them in turn on one account.

    `trials` is as for `backtest`; a sweep in the same `log_dir` counts by itself, if the config has
    the settings that it chose. The other arguments are those of `Launcher`. Called again, it goes
    on from where it was stopped.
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
    folds = cut_folds(market, plan, validates=series.config.evaluation is not None)

    with series.claimed(market):
        runs: list[TradingRun] = []
        for number, fold in enumerate(folds, 1):
            tested = period(*market.times[[fold.test, fold.stop - 1]])
            print(f"Fold {number} of {len(folds)}, to be tested on {tested}", flush=True)
            dates = _dates(market, fold)
            changes = {f"env.kwargs.{key}": value for key, value in dates.items()}
            if plan.warm_start and runs:
                changes["run.initial_ckpt_dir"] = runs[-1].run.path
            run_dir = series.train(f"fold-{number}", changes, callbacks).run_dir
            runs.append(TradingRun.open(run_dir, trust=trust, env=env.with_arguments(dates)))

        def legs() -> Iterator[Leg]:
            for run, fold in zip(runs, folds, strict=True):
                # The account stays open past the fold, to the end of the whole period.
                start = run.env.kwargs["splits"][1]
                tested = run.changed({"split": None, "period": (start, whole.period[1])})
                yield tested.leg(market.split(tested.settings))._replace(stop=fold.stop)

        with collected_warnings() as more_notes:
            played = play(legs(), whole.in_one_pass())
            overlaps = [
                run.profile.warn_of_overlap(market, range(fold.test, fold.stop))
                for run, fold in zip(runs, folds, strict=True)
            ]
            swept = account_for_sweep(series, market, played.span)
            counted = record_backtest(series.path, market, played, max(trials or 1, swept))
        result = conclude(
            played,
            series.path,
            title=f"{series.path.parent.name}: a walk-forward test",
            trials=counted,
            notes=list(dict.fromkeys(notes + more_notes)),
            is_in_sample=any(overlaps),
            folds=_fold_table(runs, folds, played),
        )
        return publish(result)


def _dates(market: Market, fold: Fold) -> dict[str, Any]:
    """Returns the arguments that make the fold an ordinary run, with splits of its own."""
    start, validation, test, stop = (
        market.local_times[bar].isoformat() if bar < len(market.times) else None for bar in fold
    )
    return {"period": [start, stop], "splits": [validation, test]}


def _fold_table(runs: list[TradingRun], folds: list[Fold], played: BacktestRun) -> pd.DataFrame:
    """Tabulates the returns that follow from each fold's decisions. After ruin there are none."""
    rows, first, record = [], played.span.start - 1, played.record
    for run, fold in zip(runs, folds, strict=True):
        equity = record.equity[max(0, fold.test - first) : max(0, fold.stop - first) + 1]
        returns = performance.bar_returns(equity)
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
