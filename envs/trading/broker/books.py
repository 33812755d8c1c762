"""Defines the records in which accounts are kept, in a form that compiled code can use.

Sizes are in units of the price series. A contract is `multiplier` of them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.kernels import in_place
from envs.trading.data.columns import CLOSE, SPREAD
from envs.trading.settings import Settings


def _record_type(floats: str, integers: str = "", flags: str = "") -> np.dtype:
    groups = (floats, float), (integers, np.int64), (flags, bool)
    return np.dtype([(name, kind) for names, kind in groups for name in names.split()], align=True)


# `worth` and `exposure` are the totals of all positions but the `selected` one. The equity
# leaves out the gain of the positions at suspect closes, and counts their loss.
ACCOUNT = _record_type(
    "cash equity peak yearly_interest worth exposure doubted_gain doubted_loss",
    "bar first_bar last_bar selected queued orders_taken exits_checked "
    "orders rejected last_refusal capped",
    "terminated truncated awaits_a_sale",
)
Account = Any  # one record of that type

# A bar can have an order at its open, and then an exit: a stop-out or a delisting.
FILL_COLUMNS = ("order_size", "order_price", "exit_size", "exit_price")
HISTORY_COLUMNS = ("equity", "position", *FILL_COLUMNS, "order_fee", "exit_fee")
# `price` is the latest. `waiting` is the action for the instrument's next open, and `following`
# for the one after, or NaN. The order in hand has a `side` of 1 or -1, the units `closing` and
# `opening`, and the price `quote`. The `queue` fields list the instruments in turn.
POSITION = _record_type(
    "size average_price price target waiting following side closing opening quote fee_rate "
    + " ".join(HISTORY_COLUMNS[2:]),
    "queue refusal",
)
Position = Any  # an account has one for each instrument

_RULES = _record_type(
    "cash leverage lot_size order_size multiplier rebalance_band "
    "fee_rate fixed_fee slippage impact max_volume_share borrow_rate funding_rate cash_rate "
    "maintenance_margin stop_loss take_profit drawdown_call target_call",
    "rank",  # of its name
    "size_is_share action_is_target has_band pays_quoted_spread believes_prices",
)
Rules = Any  # an instrument's record of that type, in which zero turns an optional rule off

_BLANK_ACCOUNT, _BLANK_POSITION = np.zeros(1, ACCOUNT), np.zeros(1, POSITION)


class Books(NamedTuple):
    """Holds the rules, the bars and the state of a batch of accounts."""

    rules: np.ndarray  # [K], each of which repeats those of the whole account
    bars: np.ndarray  # [N, K, NUM_COLUMNS]
    accounts: np.ndarray  # [B]
    positions: np.ndarray  # [B, K]
    delayed: np.ndarray  # [B, delay, K] actions on their way to the market, or NaN

    def open(self, indices: np.ndarray, first_bars: np.ndarray, last_bars: np.ndarray) -> None:
        _open_each(*self, indices, first_bars, last_bars)


def new_books(
    settings: Settings, names: Sequence[str], bars: np.ndarray, num_accounts: int
) -> Books:
    rules = new_rules(settings, names)
    for k, name in enumerate(names):
        if settings.of_instrument("spread", name) is None:
            rules["pays_quoted_spread"][k] = bars[:, k, SPREAD].any()
    return Books(
        rules,
        bars,
        np.zeros(num_accounts, ACCOUNT),
        np.zeros((num_accounts, len(names)), POSITION),
        np.zeros((num_accounts, settings.delay, len(names))),
    )


def new_rules(settings: Settings, names: Sequence[str]) -> np.ndarray:
    rules, size = np.zeros(len(names), _RULES), settings.order_size_among(len(names))
    fields = [field for field in rules.dtype.names or () if field in Settings.model_fields]
    for k, name in enumerate(names):
        own = {key: settings.of_instrument(key, name) for key in (*fields, "commission", "spread")}
        is_quoted = isinstance(own["spread"], tuple)
        own |= {
            "fee_rate": own["commission"] + (0 if is_quoted else (own["spread"] or 0) / 2),
            "pays_quoted_spread": is_quoted,
            "order_size": size.amount * (1 if size.is_share else own["multiplier"]),
            "lot_size": (own["lot_size"] or 0) * own["multiplier"],
            "size_is_share": size.is_share,
            "action_is_target": settings.actions != "orders",
            "has_band": settings.rebalance_band is not None and settings.has_weights,
        }
        rules[k] = tuple(own.get(field) or 0 for field in rules.dtype.names or ())
    rules["rank"] = np.argsort(np.argsort(names))
    return rules


@in_place
def _open_each(
    rules: np.ndarray,
    bars: np.ndarray,
    accounts: np.ndarray,
    positions: np.ndarray,
    delayed: np.ndarray,
    indices: np.ndarray,
    first_bars: np.ndarray,
    last_bars: np.ndarray,
) -> None:
    books = rules, bars, accounts, positions, delayed
    for i, index in enumerate(indices):
        open_account(books, index, first_bars[i], last_bars[i])


@in_place
def open_account(books: Any, index: int, first_bar: int, last_bar: int) -> None:
    """Gives an account its cash and no positions, at the close of its first bar."""
    rules, bars, accounts, positions, delayed = books
    accounts[index] = _BLANK_ACCOUNT[0]
    account = accounts[index]
    account.cash = account.equity = account.peak = rules[0].cash
    account.yearly_interest = -rules[0].cash_rate * account.cash
    account.bar = account.first_bar = first_bar
    account.last_bar = last_bar
    for k in range(positions.shape[1]):
        positions[index, k] = _BLANK_POSITION[0]
        positions[index, k].price = bars[first_bar, k, CLOSE]
        positions[index, k].waiting = positions[index, k].following = np.nan
        for slot in range(delayed.shape[1]):
            delayed[index, slot, k] = np.nan
