"""Defines the account's rules: the size of orders, stops, charges and ruin.

Both engines call these compiled functions, and differ only in who fills the orders. A bar is
`open_bar`, then `next_trade` and `record_fill` until there are no more, and then `settle`.
"""

from typing import Any

import numpy as np

from envs.kernels import in_place, kernel
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.data.market import IS_OPEN, YEARS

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

_TOLERANCE = 1e-9  # of equity or of a price: what rounding leaves over

Bar = tuple[float, float, float, float]  # open, high, low, close


@in_place
def bar_at(bars: np.ndarray, t: int, k: int) -> Bar:
    return bars[t, k, 0], bars[t, k, 1], bars[t, k, 2], bars[t, k, 3]


@in_place
def _worth(rules: Rules, position: Position, price: float) -> float:
    size = position.size
    if size > 0:
        margin = size * position.average_price / rules.leverage
        return margin + size * (price - position.average_price)
    return size * price


@in_place
def value_without(
    rules: Rules, account: Account, positions: np.ndarray, left_out: int
) -> tuple[float, float]:
    """Returns the cash and the other positions' worth, and their exposure. -1 leaves none out."""
    value, exposure = account.cash, 0.0
    for k in range(len(positions)):
        if k != left_out:
            value += _worth(rules, positions[k], positions[k].price)
            exposure += abs(positions[k].size) * positions[k].price
    return value, exposure


@in_place
def slipped(rules: Rules, direction: float, price: float, worst: float) -> float:
    if direction > 0:
        return min(price * (1 + rules.slippage), worst)
    return max(price * (1 - rules.slippage), worst)


@in_place
def accept(rules: Rules, positions: np.ndarray, actions: np.ndarray) -> None:
    """Queues the actions.

    Each action waits for its instrument's next open, unless a later one replaces it.
    """
    for k in range(len(positions)):
        if rules.action_is_target or actions[k] != HOLD:
            positions[k].waiting = actions[k]


@in_place
def open_bar(account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    account.bar += 1
    account.exits_checked = 0
    for k in range(len(positions)):
        position = positions[k]
        position.price = bars[account.bar, k, 0]
        position.order_size = position.order_price = position.exit_size = position.exit_price = 0.0


@in_place
def next_trade(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray
) -> tuple[int, int, float, float]:
    """Returns the instrument, kind, signed size and level of this bar's next trade.

    A size of 0: none.
    """
    for _ in range(len(positions)):
        k = next_waiting(rules, account, positions, bars)
        if k < 0:
            break
        size = plan_trade(rules, account, positions, bars, k)
        if size:
            return k, MARKET, size, 0.0
    for k in range(account.exits_checked, len(positions)):
        account.exits_checked += 1
        position, bar = positions[k], bar_at(bars, account.bar, k)
        if position.size and bars[account.bar, k, IS_OPEN]:
            others = value_without(rules, account, positions, k)
            kind, level = _plan_exit(rules, account, position, others, bar)
            if kind != MARKET:
                return k, kind, -position.size, level
            position.price = (
                bar[2] if position.size > 0 else bar[1]
            )  # all may be at their worst at once
    return 0, MARKET, 0.0, 0.0


@in_place
def next_waiting(rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray) -> int:
    """Returns the instrument whose order adds least exposure, so sales pay for purchases, or -1."""
    first, least = -1, np.inf
    for k in range(len(positions)):
        action, held, price = positions[k].waiting, positions[k].size, positions[k].price
        if np.isnan(action) or not bars[account.bar, k, IS_OPEN]:
            continue
        if len(positions) == 1:
            return k
        units = _units(rules, value_without(rules, account, positions, -1)[0], price)
        after = action * units
        if not rules.action_is_target:
            after = 0.0 if action == CLOSE else held + (units if action == BUY else -units)
        growth = (abs(after) - abs(held)) * price
        if growth < least:
            first, least = k, growth
    return first


@in_place
def plan_trade(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray, k: int
) -> float:
    """Takes an instrument's waiting action, and returns the signed size to trade, or 0."""
    others = value_without(rules, account, positions, k)
    size = _plan_order(rules, account, positions[k], others, bar_at(bars, account.bar, k))
    if size and _is_short_of_funds(rules, account, positions, bars, k, size):
        positions[k].target = np.nan  # so that asking again completes it
    return size


@in_place
def _is_short_of_funds(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray, k: int, size: float
) -> bool:
    """Returns whether the order falls short while a sale waits for a closed market."""
    for other in range(len(positions)):
        is_selling = abs(positions[other].waiting) < abs(positions[other].target)
        if is_selling and not bars[account.bar, other, IS_OPEN]:
            equity = value_without(rules, account, positions, -1)[0]
            wanted = positions[k].target * _units(rules, equity, positions[k].price)
            return abs(positions[k].size + size) < 0.99 * abs(wanted)
    return False


@in_place
def _plan_order(
    rules: Rules, account: Account, position: Position, others: tuple[float, float], bar: Bar
) -> float:
    """Returns the signed size to trade at this bar's open, or 0. Refusals are counted."""
    action, held = position.waiting, position.size
    position.waiting = np.nan
    if rules.action_is_target:
        if action == position.target and action * held > 0:
            return 0.0  # rebalancing to an unchanged share would only pay fees
        position.target = action
        closes_all = action == 0
        wanted = action * _units(rules, others[0] + _worth(rules, position, bar[0]), bar[0]) - held
    else:
        closes_all = action == CLOSE
        wanted = 1.0 if action == BUY else -1.0
    if closes_all:
        account.orders += held != 0
        return -held
    if wanted == 0:
        return 0.0

    direction = np.sign(wanted)
    price = slipped(rules, direction, bar[0], bar[1] if direction > 0 else bar[2])
    equity = others[0] + _worth(rules, position, price)
    amount = _units(rules, equity, price)
    if rules.action_is_target:
        amount = max(0.0, direction * (action * amount - held))
    tolerance = _TOLERANCE * abs(equity) / price

    # The part that reduces the position always goes through.
    closable = max(0.0, -direction * held)
    closing = closable if amount >= closable - tolerance else _in_lots(rules, amount)
    opening, refusal = 0.0, UNDER_A_LOT
    if amount > closable + tolerance:
        kept = others[1] + (abs(held) - closing) * price
        opening, refusal = _plan_opening(
            rules, account.cash, equity, kept, direction, price, closing, amount - closing
        )
    if closing + opening == 0 and rules.action_is_target and held != 0 and refusal == UNDER_A_LOT:
        return 0.0  # as near the target as lots allow
    account.orders += 1
    if opening == 0 and (closing == 0 or refusal != UNDER_A_LOT):
        refuse(account, position, refusal)
    return direction * (closing + opening)


@in_place
def refuse(account: Account, position: Position, reason: int) -> None:
    position.target = np.nan  # so that asking again tries again
    account.rejected += 1
    account.last_refusal = reason


@kernel
def are_all_refused(accounts: Any) -> Any:
    """Says whether an account has given orders and had each refused, or which of an array have."""
    return (accounts.rejected > 0) & (accounts.rejected >= accounts.orders)


@in_place
def _units(rules: Rules, equity: float, price: float) -> float:
    if rules.size_is_share:
        return rules.order_size * max(0.0, equity) / price
    return rules.order_size


@in_place
def _in_lots(rules: Rules, units: float) -> float:
    if rules.lot_size:
        return np.floor(units / rules.lot_size + 1e-9) * rules.lot_size
    return units


@in_place
def _plan_opening(
    rules: Rules,
    cash: float,
    equity: float,
    kept_exposure: float,
    direction: float,
    price: float,
    closing: float,
    wanted: float,
) -> tuple[float, int]:
    """Returns the size to open, and a refusal code.

    A share of equity is trimmed to what is allowed. A number of units is all or nothing.
    """
    fee = rules.fee_rate
    equity = equity - closing * price * fee - rules.fixed_fee
    allowed = (rules.leverage * equity - kept_exposure) / (price * (1 + rules.leverage * fee))
    limit = OVER_THE_CAP
    cash = cash - closing * price * (1 + fee) - rules.fixed_fee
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
    # Just under the limit, or rounding could leave the cash below zero and the order dropped.
    size = _in_lots(rules, min(after_fees, allowed * (1 - 1e-12)))
    if direction > 0 and cash - size * price / rules.leverage - size * fee * price < 0:
        size -= rules.lot_size  # 100 lots at 1.1 cost the broker a little over 110
    return (size, ACCEPTED) if size * price > _TOLERANCE * abs(equity) else (0.0, limit)


@in_place
def snap_to_bar(level: float, bar: Bar) -> float:
    """Returns the bar's open, high or low if only rounding parts it from the level.

    1% under 41 comes to 40.589999999999996, which a low of 40.59 would otherwise miss.
    """
    for price in bar[:3]:
        if abs(price - level) <= _TOLERANCE * price:
            return price
    return level


@in_place
def _plan_exit(
    rules: Rules, account: Account, position: Position, others: tuple[float, float], bar: Bar
) -> tuple[int, float]:
    """Returns the kind and level of the order that closes the position within this bar.

    MARKET: none.
    """
    side = np.sign(position.size)
    worst, best = (bar[2], bar[1]) if side > 0 else (bar[1], bar[2])
    # Times `side`, a higher price is always the better one.
    profit_level = snap_to_bar(position.average_price * (1 + side * rules.take_profit), bar)
    if rules.take_profit and side * bar[0] >= side * profit_level:
        return LIMIT, profit_level  # the open comes before anything else in the bar

    margin = rules.maintenance_margin
    spare_if_sold_at_zero = others[0] + _worth(rules, position, 0.0) - margin * others[1]
    stop_level = -spare_if_sold_at_zero / (position.size * (1 - side * margin))
    is_ruin = not margin
    loss_level = position.average_price * (1 - side * rules.stop_loss)
    if rules.stop_loss and side * loss_level > side * stop_level:
        stop_level, is_ruin = loss_level, False
    stop_level = snap_to_bar(stop_level, bar)
    if side * worst <= side * stop_level:
        account.terminated |= is_ruin
        return STOP, stop_level if stop_level > 0 else bar[0]
    if rules.take_profit and side * best >= side * profit_level:
        return LIMIT, profit_level
    return MARKET, 0.0


@in_place
def record_fill(
    rules: Rules,
    account: Account,
    position: Position,
    kind: int,
    ordered: float,
    fill: tuple[float, float],
) -> None:
    """Records a trade.

    `fill` is the size and price that the broker gave, once it has moved the cash.
    """
    if kind == MARKET:
        position.order_size, position.order_price = fill
    else:
        position.exit_size, position.exit_price = fill
    if fill[0]:
        account.cash -= rules.fixed_fee
    if abs(fill[0]) < abs(ordered) * (1 - 1e-12):  # the broker dropped the opening part
        refuse(account, position, NO_CASH)


@in_place
def mark_at_close(account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    for k in range(len(positions)):
        positions[k].price = bars[account.bar, k, 3]


@in_place
def settle(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray, value: float
) -> None:
    """Takes the broker's `value` at the close, charges interest, and ends the episode if due."""
    interest = account.yearly_interest * bars[account.bar, 0, YEARS]  # on the last close's holdings
    long = short = 0.0
    for k in range(len(positions)):
        notional = positions[k].size * positions[k].price
        long, short = long + max(0.0, notional), short + max(0.0, -notional)
    borrowed = max(0.0, long - value) if long else 0.0
    account.yearly_interest = rules.borrow_rate * short + rules.funding_rate * borrowed
    account.cash -= interest
    equity = value - interest
    if account.terminated:  # sold out at the price of ruin, give or take rounding
        equity = min(equity, 0.0)
    account.equity = equity
    account.peak = max(account.peak, equity)
    lost, gained = 1 - equity / account.peak, equity / rules.cash - 1
    account.terminated = (
        equity <= 0
        or (rules.drawdown_call > 0 and lost >= rules.drawdown_call * (1 - _TOLERANCE))
        or (rules.target_call > 0 and gained >= rules.target_call * (1 - _TOLERANCE))
    )
    account.truncated = account.bar == account.last_bar and not account.terminated


@in_place
def write_history(account: Account, positions: np.ndarray, history: np.ndarray) -> None:
    """Writes this bar's row of `history`, which is [the episode's bars, K, HISTORY_COLUMNS]."""
    for k in range(len(positions)):
        position, row = positions[k], history[account.bar - account.first_bar, k]
        row[0], row[1] = account.equity, position.size
        row[2], row[3] = position.order_size, position.order_price
        row[4], row[5] = position.exit_size, position.exit_price
