"""Feeds bars to backtrader's Cerebro, and returns its indicators as arrays."""

import array
import functools
from collections.abc import Callable, Mapping
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

_UNIX_EPOCH = 719_163  # in backtrader's count of days


class ArrayFeed(bt.feed.DataBase):
    """Loads whole arrays at once, where backtrader's own feeds go bar by bar."""

    params = (("times", None), ("columns", None))

    def preload(self) -> None:
        days = self.p.times.astype("M8[us]").astype(float) / 86_400e6 + _UNIX_EPOCH
        columns = {"datetime": days, **self.p.columns}
        for name in self.getlinealiases():
            values = np.ascontiguousarray(columns.get(name, np.zeros(len(days))), float)
            getattr(self.lines, name).array = array.array("d", values.tobytes())
        self.home()

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        """Skips copying each bar into the tick prices, which only replayed data needs."""
        super().advance(size, datamaster, ticks=False)


def as_indicator(feature: Any) -> Callable[..., Any] | None:
    """Returns the indicator of a class, a partial or `{indicator: RSI, period: 14}`, or None."""
    if isinstance(feature, Mapping) and "indicator" in feature:
        parameters = dict(feature)
        name = parameters.pop("indicator")
        cls = getattr(bt.indicators, name, None) if isinstance(name, str) else name
        if cls is None:
            raise ValueError(f"backtrader has no indicator {name}")
        feature = functools.partial(cls, **parameters)
    cls = getattr(feature, "func", feature)
    return feature if isinstance(cls, type) and issubclass(cls, bt.Indicator) else None


def run_indicator(indicator: Callable[..., Any], frame: pd.DataFrame) -> np.ndarray:
    """Returns [N, lines] values.

    Cerebro computes indicators before its first bar, so the run ends there.
    """

    class Holder(bt.Strategy):
        """Computes the indicator, and stops at the first bar."""

        def __init__(self) -> None:
            self.indicator = indicator(self.data)

        def prenext(self) -> None:
            self.env.runstop()

        next = prenext

    columns = {name: frame[name] for name in ("open", "high", "low", "close", "volume")}
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.adddata(ArrayFeed(times=frame.index.to_numpy(), columns=columns))
    cerebro.addstrategy(Holder)
    lines = cerebro.run()[0].indicator.lines
    return np.column_stack([lines[index].array[: len(frame)] for index in range(lines.size())])
