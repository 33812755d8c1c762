"""Measures how a backtest's profit depends on the cost of a fill.

That cost is the commission, half the spread and the impact. Slippage and fixed fees stay as given.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from envs.trading.backtest.playing import BacktestRun
from envs.trading.data.columns import YEARS
from envs.trading.env.record import Record

_COSTS = ("fee_rate", "fixed_fee", "slippage", "impact", "pays_quoted_spread")
_LEVELS = 9
_HIGHEST = 0.5


def has_costs(rules: np.ndarray) -> bool:
    """Says whether a fill costs anything, under the rules of any of the instruments."""
    return any(rules[name].any() for name in _COSTS)


def gain_over_cash(record: Record) -> float:
    """Returns the last equity over what the interest on cash would have made, less 1."""
    in_cash = np.prod(1 + record.rules.cash_rate * record.bars[1:, 0, YEARS])
    return float(record.equity[-1] / (record.equity[0] * in_cash) - 1)


def break_even_cost(played: BacktestRun) -> float | None:
    """Returns the cost at which the same decisions earn no more than cash, if there is one."""

    def gain(cost: float) -> float:
        return gain_over_cash(_at_cost(played, cost))

    if gain(0) <= 0:
        return None
    low, high = 0.0, _HIGHEST / 4**6
    while gain(high) > 0:
        if high == _HIGHEST:
            return None
        low, high = high, 4 * high
    return float(brentq(gain, low, high, rtol=1e-4))


def as_costs_rise(played: BacktestRun, break_even: float | None) -> pd.DataFrame:
    """Returns the total return at costs from zero to past the real and the break-even ones."""
    actual = played.record.mean_fee_rate
    most = max(2 * actual, min(2 * (break_even or 0), _HIGHEST)) or 1e-3
    costs = np.union1d(np.linspace(0, most, _LEVELS), actual)
    # The actual cost is a mean, and may differ from fill to fill.
    records = (played.record if cost == actual else _at_cost(played, cost) for cost in costs)
    returns = [own.equity[-1] / own.equity[0] - 1 for own in records]
    return pd.DataFrame({"total_return": returns}, pd.Index(costs, name="cost"))


def _at_cost(played: BacktestRun, cost: float) -> Record:
    return played.replay(commission=cost, spread=0, impact=0)
