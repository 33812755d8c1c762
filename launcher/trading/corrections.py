"""Tells a resumed run which corrections to the trading rules, made since it last ran, affect it."""

import warnings
from collections.abc import Iterator

from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.features import named
from envs.trading.data.instruments import LONE, has_daily_bars, in_zone
from envs.trading.data.market import Market
from envs.trading.settings import Settings

_LEVELS = ("stop_loss", "take_profit", "maintenance_margin", "drawdown_call", "target_call")


def warn_of_corrections(stored: TrainingDataProfile, market: Market, settings: Settings) -> None:
    if stored.rules_revision < 1:
        for change in _first_revision(market, settings):
            message = f"The trading rules were corrected since this run last trained: {change}"
            warnings.warn(message, stacklevel=1)


def _first_revision(market: Market, settings: Settings) -> Iterator[str]:
    if levels := [name for name in _LEVELS if getattr(settings, name)]:
        yield f"an exact touch now triggers {' and '.join(levels)}, where rounding could miss it"

    instruments = market.instruments
    is_moved = any(own.has_other_dates_in_utc for own in instruments.values())
    if settings.timezone and has_daily_bars(market.times):
        if LONE in instruments:
            earlier = in_zone(instruments[LONE].frame.index.to_numpy(), settings.timezone)
            has_other_times = not earlier.equals(market.local_times)
        else:
            has_other_times = is_moved
        if has_other_times:
            yield (
                "a daily bar now keeps its own date whatever the timezone, so start_weekdays, "
                "start_hours, and splits or a period given by date may choose other bars"
            )

    columns = next(iter(market.instruments.values())).frame.columns
    functions = [
        name
        for name, each in named(settings.features)
        if not (isinstance(each, str) and each in columns)
    ]
    if is_moved and functions:
        yield (
            "features now see a daily bar under its own date rather than that of UTC, which "
            f"changes any of these that reads the calendar: {', '.join(functions)}"
        )
