"""Puts dividends and splits back into a feed's prices, since backtrader's broker books neither."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import backtrader as bt

from envs.trading.data.columns import PRICES
from envs.trading.data.instruments import events_in
from envs.trading.settings import Settings


@contextlib.contextmanager
def adjusted(source: Any, settings: Settings) -> Iterator[None]:
    """Has a feed of a frame give its bars adjusted forwards, if the frame holds any event."""
    given = source.p.dataname
    if isinstance(source, bt.feeds.PandasData):
        _adjust(source, settings)
    elif settings.dividend_column or settings.split_column:
        raise ValueError(
            "backtrader books no dividends or splits, and only a frame shows them. Give the feed "
            "as bt.feeds.PandasData(dataname=read_bars(...))"
        )
    yield
    source.p.dataname = given


def _adjust(source: Any, settings: Settings) -> None:
    frame = source.p.dataname
    places = {line: source._colmapping[line] for line in (*PRICES, "volume")}
    headings = {line: frame.columns[at] for line, at in places.items() if at is not None}
    lines = {line: frame[headings.get(line, headings["close"])] for line in places}
    bars = frame.drop(columns=list(headings.values())).select_dtypes("number").assign(**lines)
    events = events_in(bars, settings)
    if (events.growth == 1).all():
        return
    bars, source.p.dataname = events.adjust(bars), frame.copy()
    for line, heading in headings.items():
        source.p.dataname[heading] = bars[line]
    if source.buflen():  # Cerebro has loaded it already
        source.reset()
        source._start()
        source.preload()
    message = "The feed's prices are adjusted for its dividends and splits, from its first bar on."
    warnings.warn(message, stacklevel=1)
