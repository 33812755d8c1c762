"""Cuts the bars into the folds of a walk-forward test."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from a3c.errors import InputError
from envs.trading.data.market import Market
from launcher.config.series import DURATION, WalkForwardSettings


class Fold(NamedTuple):
    """Holds the bars at which a fold's parts begin. The embargo comes off all but the test."""

    start: int
    validation: int
    test: int
    stop: int


def cut_folds(market: Market, settings: WalkForwardSettings, *, validates: bool) -> list[Fold]:
    first, stop = market.span.start, market.span.stop
    train = settings.train or (stop - first) // 2
    first_test = _move(market, first, train, 1)
    if first_test >= stop - 1:
        raise InputError(
            f"walk_forward.train: {train} leaves none of {stop - first:,} bars to test"
        )

    if settings.test:
        edges = (_move(market, first_test, settings.test, times) for times in itertools.count())
        tests = list(itertools.takewhile(lambda bar: bar < stop - 1, edges))
    else:
        tests = np.linspace(first_test, stop - 1, settings.folds, False).astype(int).tolist()
    folds = []
    for test, end in itertools.pairwise(dict.fromkeys([*tests, stop])):
        start = first if settings.expanding else max(first, _move(market, test, train, -1))
        held_out = round((test - start) * settings.validation) if validates else 0
        folds.append(Fold(start, test - held_out, test, end))
    return folds


def _move(market: Market, bar: int, length: int | str, times: int) -> int:
    """Returns the bar that is `times` lengths away. Days and longer count from midnight."""
    if isinstance(length, int):
        return bar + times * length
    match = DURATION.fullmatch(length)
    assert match
    origin = market.local_times[bar]
    if match["unit"] not in ("minute", "hour"):
        origin = origin.normalize()
    offset = pd.DateOffset(**{f"{match['unit']}s": times * int(match["count"])})
    return market.first_bar_from(origin + offset)
