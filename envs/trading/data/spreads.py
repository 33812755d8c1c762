"""Reads the spread that an instrument's bars quote."""

import numpy as np
import pandas as pd

from envs.trading.settings import QuotedSpread

_WIDEST_USUAL = 0.2  # of the price


def read_spreads(frame: pd.DataFrame, columns: QuotedSpread) -> np.ndarray:
    """Returns each bar's spread as a fraction of the price. A bar without one has the last."""
    if missing := [name for name in columns if name not in frame]:
        raise ValueError(f"spread: there is no column {missing[0]}, only {', '.join(frame)}")
    spreads = frame[columns[0]]
    if len(columns) == 2:
        bid, ask = (frame[name].where(frame[name] > 0) for name in columns)
        spreads = 2 * (ask - bid) / (ask + bid)
    if not 0 <= spreads.median() < _WIDEST_USUAL:
        raise ValueError(
            f"spread: it is usually {spreads.median():g} by {' and '.join(columns)}. Give a column "
            "of fractions of the price, or [bid, ask] in that order"
        )
    return spreads.clip(0, 1).ffill().bfill().to_numpy()  # crossed quotes earn nothing
