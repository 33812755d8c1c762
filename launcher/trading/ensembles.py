"""Opens one run, or several that are to trade as one."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from a3c.errors import InputError, as_input_error
from envs.trading.broker.books import new_rules
from envs.trading.data.market import Market, load_market
from launcher.trading.saved_run import TradingRun

RunDirs: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_OF_THE_ACCOUNT = (
    *("cash", "leverage", "commission", "fixed_fee", "spread", "slippage", "impact", "delay"),
    *("max_volume_share", "multiplier", "lot_size", "borrow_rate", "funding_rate", "cash_rate"),
    *("stop_loss", "take_profit", "maintenance_margin", "rebalance_band", "rebalance", "fill"),
    *("dividend_column", "split_column"),
)


def open_runs(run_dirs: RunDirs, trust: bool) -> list[TradingRun]:
    listed = [run_dirs] if isinstance(run_dirs, str | os.PathLike) else list(run_dirs)
    runs = [TradingRun.open(run_dir, trust=trust) for run_dir in listed]
    if not runs or len({run.run.path.resolve() for run in runs}) < len(runs):
        raise InputError("give at least one run, and each only once")
    return runs


def member_names(runs: Sequence[TradingRun]) -> list[str]:
    """Names each run by the part of its path that the others do not share."""
    parent = os.path.commonpath([run.run.path.parent for run in runs])
    return [str(run.run.path.relative_to(parent)) for run in runs]


def load_markets(runs: Sequence[TradingRun]) -> list[Market]:
    """Reads each run's prices, which must be the same. Runs that name them alike share them."""
    with as_input_error():
        markets = [first := load_market(runs[0].settings)]
        for run in runs[1:]:
            is_shared = _source_of(run) == _source_of(runs[0])
            markets.append(first.split(run.settings) if is_shared else load_market(run.settings))
        new_rules(runs[0].settings, list(first.instruments))  # which refuses a cost that is missing
    if len(runs) > 1 and any(
        run.settings.delay and run.settings.actions == "orders" for run in runs
    ):
        raise InputError("runs that give delayed orders, and not targets, cannot trade as one")
    for run, market in zip(runs[1:], markets[1:], strict=True):
        pair = f"{runs[0].run.path} and {run.run.path}"
        is_same = market.instruments is first.instruments or _digest(market) == _digest(first)
        if not (is_same and np.array_equal(market.times, first.times)):
            raise InputError(f"{pair} have different prices. Give the data to trade on")
        if market.span.stop != first.span.stop:
            raise InputError(f"{pair} have splits that end on different bars")
        own, used = dict(run.settings), dict(runs[0].settings)
        if differing := [name for name in _OF_THE_ACCOUNT if own[name] != used[name]]:
            message = f"{pair} differ in {', '.join(differing)}. The ensemble has the first's."
            warnings.warn(message, stacklevel=1)
    return markets


def _digest(market: Market) -> str:
    return replace(market, instruments=dict(sorted(market.instruments.items()))).digest()


def _source_of(run: TradingRun) -> object:
    settings = run.settings
    data = settings.data if isinstance(settings.data, str) else id(settings.data)
    return data, repr(settings.data_options), settings.timezone, settings.universe
