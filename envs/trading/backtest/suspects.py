"""Takes the bars that the audit of prices suspects out of a backtest's result."""

import numpy as np

from envs.trading.backtest.breakdown import profits_before_fees
from envs.trading.data.columns import CEILING, FLOOR, IS_SUSPECT
from envs.trading.env.record import Record


def suspect_moves(record: Record) -> np.ndarray:
    """Says of each of the [T - 1, K] moves between bars whether either end is suspect."""
    is_suspect = record.bars[..., IS_SUSPECT] > 0
    return is_suspect[1:] | is_suspect[:-1]


def sound_returns(record: Record) -> np.ndarray:
    """Returns the excess returns without what was made or lost on suspect moves. Fees stay."""
    prices = record.closes.clip(record.bars[..., FLOOR], record.bars[..., CEILING])
    prices[-1] = record.marks[-1]  # as in the excess returns
    equity = record.equity + (record.column("position") * (prices - record.marks)).sum(axis=1)
    doubted = profits_before_fees(record, prices).sum(axis=1, where=suspect_moves(record))
    return record.excess_returns - doubted / equity[:-1]
