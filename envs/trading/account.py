"""The account's rules: from an action to an order of explicit size, stop-outs, charges and ruin.

Both engines call these compiled functions, and differ only in who fills the orders.
"""

from typing import Any

import numpy as np

from envs.trading.kernels import kernel
from envs.trading.settings import Settings

HOLD, BUY, SELL, CLOSE = range(4)
MARKET, STOP, LIMIT = range(3)
ACCEPTED, OVER_THE_CAP, NO_CASH, UNDER_A_LOT = range(4)
REFUSALS = np.array(  # by those codes
    [
        "",
        "the position would exceed leverage times equity; lower order_size, or add cash",
        "the cash does not cover it and its fees; lower order_size, or add cash",
        "it rounds down to no lots; raise order_size, or lower lot_size",
    ],
    object,
)

_DUST = 1e-9  # of equity: what rounding leaves over

ACCOUNT = np.dtype(
    [
        *[(name, float) for name in ("cash", "size", "average_price", "target")],
        *[
            (name, float) for name in ("price", "equity", "peak", "yearly_interest")
        ],  # at the last close
        *[(name, np.int64) for name in ("bar", "first_bar", "last_bar")],
        *[(name, np.int64) for name in ("orders", "rejected", "last_refusal")],
        *[(name, bool) for name in ("terminated", "truncated")],
    ],
    align=True,
)
Account = Any  # one record of that type
Bar = tuple[float, float, float, float]  # open, high, low, close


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


def rules_from(settings: Settings) -> np.ndarray:
    """An array of one record, which Numba takes five times faster than the record itself."""
    values = dict(settings) | {
        "fee_rate": settings.commission + settings.spread / 2,
        "order_size": settings.order_size.amount,
        "size_is_share": settings.order_size.is_share,
        "action_is_target": settings.actions != "orders",
    }
    return np.array([tuple(values[name] or 0 for name in _RULES.names or ())], _RULES)


def open_accounts(
    cash: float, bars: np.ndarray, first_bars: np.ndarray, last_bars: np.ndarray
) -> np.ndarray:
    accounts = np.zeros(len(first_bars), ACCOUNT)
    accounts["price"] = bars[first_bars, 3]
    accounts["cash"] = accounts["equity"] = accounts["peak"] = cash
    accounts["bar"] = accounts["first_bar"] = first_bars
    accounts["last_bar"] = last_bars
    return accounts


@kernel
def bar_at(bars: np.ndarray, t: int) -> Bar:
    return bars[t, 0], bars[t, 1], bars[t, 2], bars[t, 3]


@kernel
def value_at(rules: Rules, account: Account, price: float) -> float:
    size = account.size
    if size > 0:
        margin = size * account.average_price / rules.leverage
        return account.cash + margin + size * (price - account.average_price)
    return account.cash + size * price


@kernel
def slipped(rules: Rules, direction: float, price: float, worst: float) -> float:
    if direction > 0:
        return min(price * (1 + rules.slippage), worst)
    return max(price * (1 - rules.slippage), worst)


@kernel
def plan_order(rules: Rules, account: Account, action: float, bar: Bar) -> float:
    """The signed size to trade at this bar's open, or 0. Refusals are counted."""
    held = account.size
    if rules.action_is_target:
        if action == account.target and action * held > 0:
            return 0.0  # rebalancing to an unchanged share would only pay fees
        account.target = action
        closes_all = action == 0
        wanted = action * _units(rules, account, bar[0]) - held
    else:
        closes_all = action == CLOSE
        wanted = 1.0 if action == BUY else -1.0 if action == SELL else 0.0
    if closes_all:
        account.orders += held != 0
        return -held
    if wanted == 0:
        return 0.0

    direction = np.sign(wanted)
    price = slipped(rules, direction, bar[0], bar[1] if direction > 0 else bar[2])
    equity = value_at(rules, account, price)
    amount = _units(rules, account, price)
    if rules.action_is_target:
        amount = max(0.0, direction * (action * amount - held))
    dust = _DUST * abs(equity) / price

    # The part that reduces the position always goes through.
    closable = max(0.0, -direction * held)
    closing = closable if amount >= closable - dust else _in_lots(rules, amount)
    opening, refusal = 0.0, UNDER_A_LOT
    if amount > closable + dust:
        opening, refusal = _plan_opening(
            rules, account, direction, price, closing, amount - closing
        )
    if closing + opening == 0 and rules.action_is_target and held != 0 and refusal == UNDER_A_LOT:
        return 0.0  # as near the target as lots allow
    account.orders += 1
    if opening == 0 and (closing == 0 or refusal != UNDER_A_LOT):
        account.target = np.nan  # so that asking again tries again
        account.rejected += 1
        account.last_refusal = refusal
    return direction * (closing + opening)


@kernel
def _units(rules: Rules, account: Account, price: float) -> float:
    if rules.size_is_share:
        return rules.order_size * max(0.0, value_at(rules, account, price)) / price
    return rules.order_size


@kernel
def _in_lots(rules: Rules, units: float) -> float:
    if rules.lot_size:
        return np.floor(units / rules.lot_size + 1e-9) * rules.lot_size
    return units


@kernel
def _plan_opening(
    rules: Rules, account: Account, direction: float, price: float, closing: float, wanted: float
) -> tuple[float, int]:
    """A share of equity is trimmed to what is allowed. A number of units is all or nothing."""
    fee = rules.fee_rate
    equity = value_at(rules, account, price) - closing * price * fee - rules.fixed_fee
    kept = abs(account.size) - closing
    allowed = (rules.leverage * equity - kept * price) / (price * (1 + rules.leverage * fee))
    limit = OVER_THE_CAP
    cash = account.cash - closing * price * (1 + fee) - rules.fixed_fee
    if direction > 0:
        affordable = cash / (price * (1 / rules.leverage + fee))
        if affordable <= allowed * (1 + 1e-9):
            allowed, limit = affordable, NO_CASH

    if not rules.size_is_share:
        size = _in_lots(rules, wanted)
        if size == 0:
            return 0.0, UNDER_A_LOT
        return (size, ACCEPTED) if size <= allowed * (1 + 1e-12) else (0.0, limit)

    after_fees = (wanted * price - rules.fixed_fee) / (price * (1 + fee))
    if _in_lots(rules, after_fees) <= 0:
        return 0.0, UNDER_A_LOT
    # A hair under the limit, or rounding could leave the cash below zero and the order dropped.
    size = _in_lots(rules, min(after_fees, allowed * (1 - 1e-12)))
    if direction > 0 and cash - size * price / rules.leverage - size * fee * price < 0:
        size -= rules.lot_size  # 100 lots at 1.1 cost the broker a little over 110
    return (size, ACCEPTED) if size * price > _DUST * abs(equity) else (0.0, limit)


@kernel
def plan_exit(rules: Rules, account: Account, bar: Bar) -> tuple[int, float]:
    """The kind and level of the order that closes the position within this bar. MARKET: none."""
    if account.size == 0:
        return MARKET, 0.0
    side = np.sign(account.size)
    worst, best = (bar[2], bar[1]) if side > 0 else (bar[1], bar[2])
    # Times `side`, a higher price is always the better one.
    profit_level = account.average_price * (1 + side * rules.take_profit)
    if rules.take_profit and side * bar[0] >= side * profit_level:
        return LIMIT, profit_level  # the open comes before anything else in the bar

    cash_if_sold_at_zero = value_at(rules, account, 0.0)
    stop_level = -cash_if_sold_at_zero / (account.size * (1 - side * rules.maintenance_margin))
    is_ruin = not rules.maintenance_margin
    loss_level = account.average_price * (1 - side * rules.stop_loss)
    if rules.stop_loss and side * loss_level > side * stop_level:
        stop_level, is_ruin = loss_level, False
    if side * worst <= side * stop_level:
        account.terminated |= is_ruin
        return STOP, stop_level if stop_level > 0 else bar[0]
    if rules.take_profit and side * best >= side * profit_level:
        return LIMIT, profit_level
    return MARKET, 0.0


@kernel
def record_fill(rules: Rules, account: Account, ordered: float, filled: float) -> None:
    if filled:
        account.cash -= rules.fixed_fee
    if abs(filled) < abs(ordered) * (1 - 1e-12):  # the broker dropped the opening part
        account.target = np.nan
        account.rejected += 1
        account.last_refusal = NO_CASH


@kernel
def settle(rules: Rules, account: Account, value: float, close: float, years: float) -> None:
    """Takes the broker's `value` at the close, charges interest, and ends the episode if due."""
    interest = account.yearly_interest * years  # on what was held at the last close
    notional = account.size * close
    borrowed = max(0.0, notional - value) if account.size > 0 else 0.0
    account.yearly_interest = (
        rules.borrow_rate * max(0.0, -notional) + rules.funding_rate * borrowed
    )
    account.cash -= interest
    equity = value - interest
    if account.terminated:  # sold out at the price of ruin, give or take rounding
        equity = min(equity, 0.0)
    account.price, account.equity = close, equity
    account.peak = max(account.peak, equity)
    account.terminated = (
        equity <= 0
        or (rules.drawdown_call > 0 and equity <= account.peak * (1 - rules.drawdown_call))
        or (rules.target_call > 0 and equity >= rules.cash * (1 + rules.target_call))
    )
    account.truncated = account.bar == account.last_bar and not account.terminated
