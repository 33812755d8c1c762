"""Recognises a period of prices, in whatever file or split it appears."""

from typing import Self

import numpy as np
import pandas as pd
import pydantic

from envs.trading.data.market import Market

_PROBES = 64
_ERRORS = 3  # standard errors of a rank correlation


class Fingerprint(pydantic.BaseModel):
    """Identifies a period of prices by its returns, which survive adjustment for dividends."""

    times: list[int] = pydantic.Field(min_length=1)  # nanoseconds, from its first bar to its last
    returns: list[list[float]]  # of each instrument's bars at those times

    @classmethod
    def of(cls, market: Market, span: range) -> Self:
        bars = np.unique(np.linspace(span.start, span.stop - 1, _PROBES).round().astype(int))
        times = market.times[bars].astype("M8[ns]").astype(np.int64)
        return cls(times=times.tolist(), returns=_returns(market, bars).tolist())

    def __str__(self) -> str:
        first, last = (pd.Timestamp(self.times[end]) for end in (0, -1))
        return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"

    def share_of(self, market: Market, span: range) -> float:
        """Returns how much of the span lies in this stretch of time."""
        times = market.times[span.start : span.stop].astype("M8[ns]").astype(np.int64)
        return float(((times >= self.times[0]) & (times <= self.times[-1])).mean())

    def is_in(self, market: Market, span: range) -> bool:
        """Returns whether the span overlaps this stretch in time, and may have its prices."""
        if not self.share_of(market, span):
            return False
        then, now = self._beside(market)
        then = then[:, np.newaxis]
        moved = (then != 0) & (now != 0)
        agreed = (moved & np.isclose(then, now, rtol=0.05, atol=0)).sum(axis=-1)
        return bool(not moved.any() or (2 * agreed > moved.sum(axis=-1)).any())

    def moves_with(self, market: Market) -> bool:
        """Returns whether the market's mean return was correlated with these, beyond chance."""
        then, now = (pd.Series(returns.mean(axis=0)).rank() for returns in self._beside(market))
        have_moved = min(then.nunique(), now.nunique()) > 1
        return bool(have_moved and abs(then.corr(now)) * np.sqrt(len(then) - 1) > _ERRORS)

    def _beside(self, market: Market) -> tuple[np.ndarray, np.ndarray]:
        """Returns these returns and the market's, at the times that both have."""
        times = np.array(self.times, "M8[ns]")
        bars = np.searchsorted(market.times, times).clip(max=len(market.times) - 1)
        found = market.times[bars] == times
        return np.array(self.returns)[:, found], _returns(market, bars[found])


def _returns(market: Market, bars: np.ndarray) -> np.ndarray:
    closes = [
        (own.frame["close"].to_numpy(), own.rows[bars]) for own in market.instruments.values()
    ]
    return np.array([close[rows] / close[(rows - 1).clip(0)] - 1 for close, rows in closes])
