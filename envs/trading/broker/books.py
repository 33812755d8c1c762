"""Defines the records in which accounts are kept, in a form that compiled code can use."""

from typing import Any, NamedTuple

import numpy as np

from envs.kernels import in_place
from envs.trading.settings import Settings

ACCOUNT = np.dtype(
    [
        *[(name, float) for name in ("cash", "equity", "peak", "yearly_interest")],
        *[(name, np.int64) for name in ("bar", "first_bar", "last_bar", "exits_checked")],
        *[(name, np.int64) for name in ("orders", "rejected", "last_refusal")],
        *[(name, bool) for name in ("terminated", "truncated")],
    ],
    align=True,
)
Account = Any  # one record of that type

# A bar can have an order at its open, and then a stop-out.
FILL_COLUMNS = ("order_size", "order_price", "exit_size", "exit_price")
HISTORY_COLUMNS = ("equity", "position", *FILL_COLUMNS)
# `price` is the latest. `waiting` is the action for the instrument's next open, or NaN.
POSITION = np.dtype(
    [
        (name, float)
        for name in ("size", "average_price", "price", "target", "waiting", *FILL_COLUMNS)
    ],
    align=True,
)
Position = Any  # an account has one for each instrument

_RULES = np.dtype(
    [
        *[(name, float) for name in ("cash", "leverage", "lot_size", "order_size")],
        *[(name, float) for name in ("fee_rate", "fixed_fee", "slippage")],
        *[(name, float) for name in ("borrow_rate", "funding_rate", "maintenance_margin")],
        *[(name, float) for name in ("stop_loss", "take_profit", "drawdown_call", "target_call")],
        *[(name, bool) for name in ("size_is_share", "action_is_target")],
    ],
    align=True,
)
Rules = Any  # one record of that type, in which zero turns an optional rule off

_BLANK_ACCOUNT, _BLANK_POSITION = np.zeros(1, ACCOUNT), np.zeros(1, POSITION)


class Books(NamedTuple):
    """Holds the rules, the bars and the state of a batch of accounts."""

    rules: np.ndarray  # [1], which Numba takes five times faster than the record itself
    bars: np.ndarray  # [N, K, 7] as `Market.bars` gives them
    accounts: np.ndarray  # [B]
    positions: np.ndarray  # [B, K]

    def open(self, indices: np.ndarray, first_bars: np.ndarray, last_bars: np.ndarray) -> None:
        _open_each(*self, indices, first_bars, last_bars)


def new_books(settings: Settings, bars: np.ndarray, num_accounts: int) -> Books:
    num_instruments = bars.shape[1]
    order_size = settings.order_size_among(num_instruments)
    values = dict(settings) | {
        "fee_rate": settings.commission + settings.spread / 2,
        "order_size": order_size.amount,
        "size_is_share": order_size.is_share,
        "action_is_target": settings.actions != "orders",
    }
    return Books(
        np.array([tuple(values[name] or 0 for name in _RULES.names or ())], _RULES),
        bars,
        np.zeros(num_accounts, ACCOUNT),
        np.zeros((num_accounts, num_instruments), POSITION),
    )


@in_place
def _open_each(
    rules: np.ndarray,
    bars: np.ndarray,
    accounts: np.ndarray,
    positions: np.ndarray,
    indices: np.ndarray,
    first_bars: np.ndarray,
    last_bars: np.ndarray,
) -> None:
    for i, index in enumerate(indices):
        open_account(rules[0], bars, accounts, positions, index, first_bars[i], last_bars[i])


@in_place
def open_account(
    rules: Rules,
    bars: np.ndarray,
    accounts: np.ndarray,
    positions: np.ndarray,
    index: int,
    first_bar: int,
    last_bar: int,
) -> None:
    """Gives an account its cash and no positions, at the close of its first bar."""
    accounts[index] = _BLANK_ACCOUNT[0]
    account = accounts[index]
    account.cash = account.equity = account.peak = rules.cash
    account.bar = account.first_bar = first_bar
    account.last_bar = last_bar
    for k in range(positions.shape[1]):
        positions[index, k] = _BLANK_POSITION[0]
        positions[index, k].price, positions[index, k].waiting = bars[first_bar, k, 3], np.nan
