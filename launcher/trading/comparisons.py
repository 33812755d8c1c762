"""Gathers what a backtest of saved runs is compared with."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from a3c.errors import as_input_error
from a3c.storage.saved_run import WeightsChoice
from envs.trading.backtest.baselines import fitted_targets, own_targets
from envs.trading.backtest.comparison import Comparisons
from envs.trading.backtest.ensemble import trade_mean_position
from envs.trading.backtest.playing import BacktestRun, Leg, play
from envs.trading.data.features import named
from envs.trading.data.market import Market, load_market
from envs.trading.settings import Settings
from launcher.trading.saved_run import TradingRun

_MOST_TRAINING_BARS = 20_000  # that are traded again: the latest
_CHOOSE_BARS = ("period", "split", "splits", "embargo")
_CHOOSE_PRICES = ("data", "data_options", "timezone", "universe")


class Tested(NamedTuple):
    """Holds a run, with the market and the leg on which it is backtested."""

    run: TradingRun
    market: Market
    leg: Leg


def own_baselines(
    baselines: Any, market: Market, settings: Settings, names: Iterable[str]
) -> dict[str, Any]:
    """Returns the targets of a user's baselines, for the instruments in the order of `names`."""
    market = replace(market, instruments={str(name): market.instruments[name] for name in names})
    with as_input_error():
        return {name: own_targets(name, one, market, settings) for name, one in named(baselines)}


def compare_with_training(
    members: Sequence[Tested], weights: WeightsChoice | None, targets: Mapping[str, Any]
) -> Comparisons:
    """Trades the training bars again, and fits the baselines to those of the first run."""
    try:
        with warnings.catch_warnings(action="ignore"):  # as training has warned
            legs = [_training_leg(member, weights) for member in members]
            played = [_play_recent(leg, one.run) for leg, one in zip(legs, members, strict=True)]
    except ValueError as error:
        message = f"The ridge regression and the training period are left out: {error}"
        warnings.warn(message, stacklevel=1)
        return Comparisons(targets)
    run, _, tested = members[0]
    fitted = fitted_targets(legs[0].data, tested.data, run.settings)
    are_alike = (
        len({(one.data.times.tobytes(), one.span.stop, *sorted(one.data.names)) for one in played})
        == 1
    )
    training = trade_mean_position(played).record if are_alike else None
    return Comparisons(fitted | dict(targets), training)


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
