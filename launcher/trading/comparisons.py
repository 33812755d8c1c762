"""Gathers what a backtest of saved runs is compared with."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from a3c.errors import InputError, as_input_error
from a3c.storage.saved_run import WeightsChoice
from envs.trading.backtest.baselines import NAMES, fitted_targets, own_targets, warn_of_baseline
from envs.trading.backtest.benchmark import read_levels
from envs.trading.backtest.comparison import Comparisons
from envs.trading.backtest.ensemble import trade_mean_position
from envs.trading.backtest.own_weights import own_weights
from envs.trading.backtest.playing import BacktestRun, Leg, play
from envs.trading.data.features import named
from envs.trading.data.market import Market, load_market
from envs.trading.settings import Settings
from launcher.trading.own_strategy import find_own, name_of
from launcher.trading.saved_run import TradingRun

_MOST_TRAINING_BARS = 20_000  # that are traded again: the latest
_CHOOSE_BARS = ("period", "split", "splits", "embargo")
_CHOOSE_PRICES = ("data", "data_options", "timezone", "universe")


class Tested(NamedTuple):
    """Holds a run, with the market and the leg on which it is backtested."""

    run: TradingRun
    market: Market
    leg: Leg


def own_comparisons(
    market: Market,
    settings: Settings,
    names: Iterable[str],
    baselines: Any,
    benchmark: Any,
    factors: Any,
) -> Comparisons:
    """Reads what a user gives to compare with, for the instruments in the order of `names`."""
    market = replace(market, instruments={str(name): market.instruments[name] for name in names})
    targets: dict[str, Any] = {}
    weights: dict[str, Any] = {}
    levels: dict[str, Any] = {}
    for name, one in named(baselines):
        if isinstance(table := find_own(one), pd.DataFrame | pd.Series | str):
            name = name if isinstance(baselines, Mapping) else name_of(table)
        if name in (*NAMES, "agent", "strategy", *targets, *weights):
            raise InputError(f"the baseline {name} needs another name")
        with as_input_error():
            if isinstance(table, pd.DataFrame | pd.Series | str):
                weights[name], doubts = own_weights(name, table, market, settings)
                warn_of_baseline(name, doubts, settings)
            else:
                targets[name] = own_targets(name, one, market, settings)
    for key, given in {"benchmark": benchmark, "factors": factors}.items():
        with as_input_error(key):
            levels[key] = None if given is None else read_levels(given, market)
    return Comparisons(targets, weights, **levels)


def compare_with_training(
    members: Sequence[Tested], weights: WeightsChoice | None, own: Comparisons
) -> Comparisons:
    """Trades the training bars again, and fits the baselines to those of the first run."""
    try:
        with warnings.catch_warnings(action="ignore"):  # as training has warned
            legs = [_training_leg(member, weights) for member in members]
            played = [_play_recent(leg, one.run) for leg, one in zip(legs, members, strict=True)]
    except ValueError as error:
        message = f"The ridge regression and the training period are left out: {error}"
        warnings.warn(message, stacklevel=1)
        return own
    run, _, tested = members[0]
    fitted = fitted_targets(legs[0].data, tested.data, run.settings)
    are_alike = (
        len({(one.data.times.tobytes(), one.span.stop, *sorted(one.data.names)) for one in played})
        == 1
    )
    training = trade_mean_position(played).record if are_alike else None
    return replace(own, targets=fitted | dict(own.targets), training=training)


def _play_recent(leg: Leg, run: TradingRun) -> BacktestRun:
    recent = leg._replace(data=leg.data.from_bar(leg.stop - 1 - _MOST_TRAINING_BARS))
    return play([recent], run.settings, "Trading the training bars")


def _training_leg(tested: Tested, weights: WeightsChoice | None) -> Leg:
    """Returns the leg over the training split, with the backtest's costs."""
    changes = tested.run.changes
    kept = {
        key: value for key, value in changes.items() if key not in _CHOOSE_BARS + _CHOOSE_PRICES
    }
    run = tested.run.changed(kept)
    with as_input_error():
        if changes.keys() & set(_CHOOSE_PRICES):
            return run.leg(load_market(run.settings), weights)
        market = tested.market.split(run.settings)
        if run.is_wrapped:
            return run.leg(market, weights)
        return tested.leg._replace(
            data=tested.leg.data.over(market, run.settings), stop=market.span.stop
        )
