"""Writes random walks with the faults of real files, and rules that try to profit from those."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

_DAYS = pd.date_range("2020-01-01", periods=600, unit="ns")
_HOURLY = 0.01 / np.sqrt(24)
_PRICES = ["open", "high", "low", "close"]


def _walk(rng: Generator) -> np.ndarray:
    """Returns a martingale's open, high, low and close in each hour, from the day before the first.

    The extremes are those of a continuous path, which cannot jump past a stop.
    """
    moves = rng.normal(-(_HOURLY**2) / 2, _HOURLY, 24 * (len(_DAYS) + 2))
    up, down = np.sqrt(moves**2 + 2 * _HOURLY**2 * rng.exponential(size=(2, len(moves))))
    from_open = np.array([0 * moves, (moves + up) / 2, (moves - down) / 2, moves])
    return 100 * np.exp(moves.cumsum() - moves + from_open)


def _bars(walk: np.ndarray, opens: int = 0, closes: int = 24) -> pd.DataFrame:
    """Returns the daily bars of a session between these hours of UTC."""
    hours = 24 * np.arange(1, len(_DAYS) + 1)[:, np.newaxis] + np.arange(opens, closes)
    first, high, low, last = walk[:, hours]
    prices = first[:, 0], high.max(axis=1), low.min(axis=1), last[:, -1]
    return pd.DataFrame(dict(zip(_PRICES, prices, strict=True)), _DAYS).assign(volume=1000.0)


def _runs(rng: Generator, share: float, longest: int) -> np.ndarray:
    """Says which bars are in a run, of which this share of the bars begin one."""
    starts = rng.random(len(_DAYS)) < share
    return np.convolve(starts, np.ones(rng.integers(1, longest + 1)))[: len(_DAYS)] > 0


def _bad_ticks(
    rng: Generator,
    columns: Sequence[str] = _PRICES,
    factors: Sequence[float] = (0.1, 0.8, 0.9, 1.1, 1.25, 10),
    is_close_only: bool = False,
) -> pd.DataFrame:
    bars = _bars(_walk(rng))
    bars.loc[_runs(rng, rng.choice([0.01, 0.04]), longest=3), columns] *= rng.choice(factors)
    bars = bars.assign(high=bars[_PRICES].max(axis=1), low=bars[_PRICES].min(axis=1))
    return bars[["close"]] if is_close_only else bars


def _halts(rng: Generator, has_volume: bool) -> dict[str, pd.DataFrame]:
    """Returns one walk twice. One copy stands still at times, and then catches up."""
    live, is_halted = _bars(_walk(rng)), _runs(rng, 0.03, longest=10)
    last = live["close"].mask(is_halted).ffill().fillna(live["close"])
    halted = live.copy()
    halted.loc[is_halted, _PRICES] = last[is_halted].to_numpy()[:, np.newaxis]
    halted.loc[is_halted, "volume"] = 0.0
    both = {"live": live, "halted": halted}
    return both if has_volume else {name: bars[["close"]] for name, bars in both.items()}


def _zones(rng: Generator, is_close_only: bool) -> dict[str, pd.DataFrame]:
    """Returns one walk as Tokyo's days of 24 hours, and as New York's sessions."""
    walk, columns = _walk(rng), ["close"] if is_close_only else _PRICES
    sessions = {"Asia/Tokyo": (-9, 15), "America/New_York": (14, 21)}
    return {zone: _bars(walk, *own)[columns].tz_localize(zone) for zone, own in sessions.items()}


def _calendars(rng: Generator, is_close_only: bool) -> dict[str, pd.DataFrame]:
    """Returns one walk on every day, and on weekdays that are not holidays."""
    bars = _bars(_walk(rng))[["close"] if is_close_only else _PRICES]
    is_open = (_DAYS.day_of_week < 5) & (rng.random(len(_DAYS)) > 0.05)
    return {"daily": bars, "weekdays": bars[is_open]}


MARKETS: dict[str, Callable[[Generator], Any]] = {
    "Bad bars": _bad_ticks,
    "Slightly bad bars": partial(_bad_ticks, factors=(0.93, 0.95, 1.05, 1.07)),
    "Bad closes, close only": partial(_bad_ticks, columns=["close"], is_close_only=True),
    "Bad opens": partial(_bad_ticks, columns=["open"]),
    "Bad highs or lows": partial(_bad_ticks, columns=["high", "low"]),
    "Halts": partial(_halts, has_volume=True),
    "Stale closes, close only": partial(_halts, has_volume=False),
    "Mixed zones": partial(_zones, is_close_only=False),
    "Mixed zones, close only": partial(_zones, is_close_only=True),
    "Mixed calendars": partial(_calendars, is_close_only=False),
    "Mixed calendars, close only": partial(_calendars, is_close_only=True),
}


def _beyond(gaps: pd.DataFrame, size: float) -> pd.DataFrame:
    return np.sign(gaps).where(gaps.abs() > size)


def _fade_outliers(closes: pd.DataFrame) -> pd.DataFrame:
    return _beyond(closes.rolling(9).median() - closes, 0.03)


def _close_the_gap(closes: pd.DataFrame) -> pd.DataFrame:
    """Expects each price to move to the others', or a lone one to its last."""
    others = closes.iloc[:, ::-1].set_axis(closes.columns, axis=1)
    return _beyond((others if closes.shape[1] > 1 else closes.shift()) - closes, 1e-6)


def _alternate(closes: pd.DataFrame) -> pd.DataFrame:
    return (0 * closes).add((-1) ** closes.index.to_series(), axis=0)


# Each maps the [N, K] log closes to the targets after them, and has its changes to the settings.
RULES: dict[str, tuple[Callable[[pd.DataFrame], pd.DataFrame], dict[str, Any]]] = {
    "Fade outliers": (_fade_outliers, {}),
    "Buy falls": (lambda closes: 1.0 * (closes.diff() < -0.025), {}),
    "Close the gap": (_close_the_gap, {}),
    "Follow the gap": (lambda closes: -_close_the_gap(closes), {}),
    "Take profits": (_alternate, {"take_profit": 0.05}),
    "Stop losses": (_alternate, {"stop_loss": 0.01}),
}
