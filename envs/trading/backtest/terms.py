"""Says in words what a backtest paid, when its orders filled, and which limits it kept."""

from typing import Any

import numpy as np

from envs.trading.backtest.playing import BacktestRun
from envs.trading.data.columns import CLOSE, OPEN

_IN_BASIS_POINTS = ("commission", "spread", "slippage")
_OTHER_COSTS = ("fixed_fee", "impact", "borrow_rate", "funding_rate")
_LIMITS = ("max_weight", "net_exposure", "max_group_weight", "volatility_target", "rebalance")


def terms_in_words(played: BacktestRun) -> str:
    settings = played.agent_settings
    costs = [
        f"{name.replace('_', ' ')} {_amount(name, value)}"
        for name in (*_IN_BASIS_POINTS, *_OTHER_COSTS)
        if (value := getattr(settings, name))
    ]
    if settings.spread is None and played.record.all_rules.pays_quoted_spread.any():
        costs.append("spread as quoted")
    limits = [f"{name} {value}" for name in _LIMITS if (value := getattr(settings, name))]
    if round(settings.leverage, 2) != 1:
        limits.append(f"leverage {settings.leverage:.3g}")
    text = f"Costs: {', '.join(costs) or 'none'}. Orders filled {_when(played)}."
    return f"{text} Limits: {', '.join(limits)}." if limits else text


def _amount(name: str, value: Any) -> str:
    if not isinstance(value, int | float):
        return "by instrument" if isinstance(value, dict) else "as quoted"
    return f"{1e4 * value:.3g} bp" if name in _IN_BASIS_POINTS else f"{value:g}"


def _when(played: BacktestRun) -> str:
    settings, bars = played.settings, played.data.bars[played.span.start : played.span.stop]
    when = "at the next open"
    if settings.fill == "close":
        when = "at the close that the decision saw"
    elif np.array_equal(bars[..., OPEN], bars[..., CLOSE]):
        when = "at the next bar's close, since the data has no opens"
    return f"{when}, after a delay of {settings.delay} bars" if settings.delay else when
