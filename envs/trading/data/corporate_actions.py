"""Reads an instrument's dividends and splits, and puts them back into its prices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.trading.data.columns import PRICES
from envs.trading.settings import Settings

_CLEAR_SPLIT = np.log(1.4)  # a smaller one can hide in a day's move


class CorporateActions(NamedTuple):
    """Holds a value for each of an instrument's own bars, as the columns of these names do."""

    dividend: np.ndarray
    split: np.ndarray
    growth: np.ndarray

    def adjust(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Adjusts the bars forwards, so that none depends on a later dividend or split."""
        if (self.growth == 1).all():
            return frame
        prices = {name: frame[name] * self.growth for name in PRICES}
        volume = frame["volume"] / self.split.cumprod()
        return frame.assign(**prices, volume=volume, unadjusted_close=frame["close"])


def adjusted_frame(frame: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Adjusts the bars forwards, so that none depends on a later dividend or split."""
    if not (settings.dividend_column or settings.split_column):
        return frame
    _, split, growth = read_corporate_actions(frame, settings)
    prices = {name: frame[name] * growth for name in PRICES}
    return frame.assign(
        **prices, volume=frame["volume"] / split.cumprod(), unadjusted_close=frame["close"]
    )


def read_corporate_actions(frame: pd.DataFrame, settings: Settings) -> CorporateActions:
    """Reads the columns that the settings name. A zero or an empty cell means that none fell."""
    dividend, split = (
        np.nan_to_num(frame[name].to_numpy()) if name in frame else np.zeros(len(frame))
        for name in (settings.dividend_column, settings.split_column)
    )
    split = np.where(split == 0, 1, split)
    close = frame["close"].to_numpy()
    before = np.append(close[0] * split[0], close[:-1])

    def refuse(is_wrong: np.ndarray, reason: str) -> None:
        if is_wrong.any():
            raise ValueError(f"at {frame.index[is_wrong.argmax()]}, {reason}")

    refuse((dividend < 0) | (split < 0), "a dividend or a split is negative")
    refuse(dividend >= before / split, "the dividend is no less than the price")
    move, ratio = np.log(close / before), np.log(split)
    refuse(
        (np.abs(ratio) > _CLEAR_SPLIT) & (np.abs(move + ratio) > np.abs(move)),
        "the price does not follow the split. It should be new shares for each old one, and if "
        "the prices are already adjusted for splits, as Yahoo's are, leave split_column out",
    )
    return CorporateActions(dividend, split, np.cumprod(split / (1 - dividend * split / before)))
