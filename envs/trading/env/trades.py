"""Matches fills into trades, each from flat to flat or to a reversal."""

import numpy as np

from envs.kernels import kernel

TRADE = np.dtype(
    [(name, int) for name in ("k", "opened", "closed", "direction")]  # closed is -1 while open
    + [(name, float) for name in ("held", "entered", "entry_value", "exit_value", "fees")]
)


def match_trades(count: int, *fills: np.ndarray) -> np.ndarray:
    """Returns `TRADE`s, from each fill's bar, instrument, size, price and fee, in time order."""
    trades = np.zeros(len(fills[0]), TRADE)  # a fill opens at most one
    return trades[: _match(trades, np.full(count, -1), *fills)].copy()


@kernel
def _match(
    trades: np.ndarray,
    current: np.ndarray,
    bars: np.ndarray,
    ks: np.ndarray,
    sizes: np.ndarray,
    prices: np.ndarray,
    fees: np.ndarray,
) -> int:
    count = 0
    for fill in range(len(bars)):
        k, size = ks[fill], sizes[fill]
        held = trades[current[k]].held if current[k] >= 0 else 0.0
        closing = -held if held * (held + size) < 0 else size if held * size < 0 else 0.0
        for part in (closing, size - closing):
            if not part:
                continue
            if current[k] < 0:
                current[k], trade, count = count, trades[count], count + 1
                trade.k, trade.opened, trade.closed = k, bars[fill], -1
                trade.direction = 1 if part > 0 else -1
            trade = trades[current[k]]
            trade.held += part
            trade.fees += fees[fill] * part / size
            if part * trade.direction > 0:
                trade.entered += abs(part)
                trade.entry_value += abs(part) * prices[fill]
            else:
                trade.exit_value += abs(part) * prices[fill]
            if abs(trade.held) < 1e-9 * abs(part):
                trade.closed, current[k] = bars[fill], -1
    return count
