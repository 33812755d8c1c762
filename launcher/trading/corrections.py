"""Lets a stored run go on after corrections to the reader and the rules, and says what changed."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from a3c.storage.yaml import parse_yaml
from envs.trading.backtest.training_data import TrainingDataProfile
from envs.trading.data.bar_sizes import has_daily_bars, in_zone
from envs.trading.data.features import named
from envs.trading.data.instruments import read_instruments
from envs.trading.data.market import Market
from envs.trading.data.sources import LONE
from envs.trading.generators import GENERATORS
from envs.trading.prices.options import UncorrectedOptions
from envs.trading.settings import Settings
from launcher.config.schema import EnvSettings
from launcher.trading.arguments import sources

_LEVELS = ("stop_loss", "take_profit", "maintenance_margin", "drawdown_call", "target_call")


def with_stored_names(env: EnvSettings, stored: TrainingDataProfile) -> EnvSettings:
    """Keeps the names of a run that was begun when YAML read the ticker ON as True."""
    data = env.kwargs.get("data")
    if not isinstance(data, Mapping) or list(map(str, data)) == list(stored.columns):
        return env
    with contextlib.suppress(ValueError, TypeError):
        misread = {parse_yaml(str(name), "data"): source for name, source in data.items()}
        if list(map(str, misread)) == list(stored.columns):
            warnings.warn(
                f"This run was begun when the names {', '.join(map(str, data))} were misread as "
                f"{', '.join(stored.columns)}, and it keeps those. A new run has them as typed",
                stacklevel=1,
            )
            return env.with_arguments({"data": misread})
    return env


def digest_of(market: Market, settings: Settings, record: Mapping[str, Any]) -> str:
    """Returns the prices' digest, which is the stored one if only their reading has changed.

    `record` is a run's model or a series' plan, and is empty for a new one.
    """
    stored = record.get("data_digest")
    if stored in (None, digest := market.digest()):
        return digest
    if stored and _is_generated_alike(settings, record["env"]["kwargs"]):
        return stored  # the last bit of a sine or an exponential depends on the processor
    try:
        with warnings.catch_warnings(action="ignore"):
            earlier, times = read_instruments(settings, UncorrectedOptions)
    except ValueError:
        return digest
    if (
        not stored
        or earlier.keys() != market.instruments.keys()
        or Market(earlier, times, market.local_times).digest() != stored
    ):
        return digest
    changed = dict.fromkeys(
        column
        for name, own in market.instruments.items()
        for column, values in own.frame.items()
        if not values.equals(earlier[name].frame.get(column))
    )
    warnings.warn(
        "The price reader was corrected since this run began. The files are the same, but these "
        f"columns now have other values or times: {', '.join(changed)}",
        stacklevel=1,
    )
    return stored


def _is_generated_alike(settings: Settings, stored_arguments: Mapping[str, Any]) -> bool:
    if not all(isinstance(one, str) and one in GENERATORS for one in sources(settings.data)):
        return False
    return all(
        getattr(settings, key) == stored_arguments.get(key, Settings.model_fields[key].default)
        for key in ("data", "data_options")
    )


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
