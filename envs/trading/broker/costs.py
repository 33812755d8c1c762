"""Computes what a trade costs: its slippage, and its fee as a share of its value."""

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Rules
from envs.trading.data.columns import SPREAD
from envs.trading.data.recent import recent_volatility, recent_volume


@in_place
def slipped(rules: Rules, direction: float, price: float) -> float:
    return price * (1 + rules.slippage if direction > 0 else 1 - rules.slippage)


@in_place
def fee_rate(rules: Rules, bars: np.ndarray, t: int, k: int, size: float) -> float:
    """Returns the commission, half the spread and the market impact of a trade in bar `t`.

    Impact follows the square-root law: volatility times the root of the share of a bar's volume.
    Where there has been no volume, the trade is all of it.
    """
    rate = rules.fee_rate
    if rules.pays_quoted_spread:
        rate += bars[t, k, SPREAD] / 2
    if rules.impact:
        volume = rules.multiplier * recent_volume(bars, t, k) or abs(size) or 1.0
        rate += rules.impact * recent_volatility(bars, t - 1, k)[0] * np.sqrt(abs(size) / volume)
    return rate
