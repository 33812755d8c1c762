"""Reads or generates the bars that the `data` argument names."""

import inspect
from collections.abc import Mapping
from typing import Any

from envs.trading.data.bar_sizes import has_daily_bars, in_zone
from envs.trading.generators import GENERATORS
from envs.trading.prices.options import Options
from envs.trading.prices.reader import Prices, read_prices

LONE = ""  # the name of an instrument that is not in a portfolio


def read_sources(
    data: Any, options: dict[str, Any], timezone: str | None, kind: type[Options] = Options
) -> dict[str, Prices]:
    """Returns each instrument's prices by its name, which is `LONE` outside a portfolio."""
    if not isinstance(data, Mapping):
        return {LONE: _read(data, options, timezone, kind)}
    sources = {str(name): source for name, source in data.items()}
    if not sources or LONE in sources:
        raise ValueError("data: a portfolio needs a name and a source for each instrument")
    common = {key: value for key, value in options.items() if key not in sources}
    return {
        name: _read(source, common | options.get(name, {}), timezone, kind)
        for name, source in sources.items()
    }


def _read(data: Any, options: dict[str, Any], timezone: str | None, kind: type[Options]) -> Prices:
    generate: Any = GENERATORS.get(data) if isinstance(data, str) else None
    try:
        inspect.signature(generate or kind).bind(**options)
        made: Any = (generate or kind)(**options)
    except TypeError as error:
        raise ValueError(f"data_options: {error}") from None
    prices = Prices(made) if generate else read_prices(data, made)
    return _with_own_dates(prices, timezone) if timezone else prices


def _with_own_dates(prices: Prices, timezone: str) -> Prices:
    """Leaves daily bars' dates as written, unless they stand for the zone's days in UTC.

    Tokyo's Monday, for example, may be written as 15:00 on Sunday.
    """
    times = prices.bars.index.to_numpy()
    written = prices.bars.index if prices.zoned_times is None else prices.zoned_times
    if not has_daily_bars(times) or written.is_normalized:
        return prices
    local = in_zone(times, timezone)
    has_fewer_weekends = (local.day_of_week > 4).sum() < (written.day_of_week > 4).sum() / 2
    is_of_the_zone = local.is_normalized or has_fewer_weekends
    return prices._replace(zoned_times=local) if is_of_the_zone else prices
