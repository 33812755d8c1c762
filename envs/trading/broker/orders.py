"""Turns the waiting actions into the orders of a bar, within the leverage, cash, lots and volume.

All are sized from the equity at the open, and share what room there is. So the order in which the
instruments are named makes no difference.
"""

from typing import Any

import numpy as np

from envs.kernels import in_place, kernel
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.broker.costs import fee_rate, slipped
from envs.trading.broker.valuation import TOLERANCE, is_too_good, valued_at, worth
from envs.trading.data.columns import CLOSE as CLOSING_PRICE
from envs.trading.data.columns import (
    GROWTH,
    IS_AHEAD,
    IS_LISTED,
    IS_TRADED,
    OPEN,
    VOLUME,
)

HOLD, BUY, SELL, CLOSE = range(4)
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
_JUST_UNDER = 1 - 1e-12  # or rounding could leave the cash below zero, and an order dropped


@in_place
def wanted_size(rules: Rules, action: float, held: float, equity: float, price: float) -> float:
    """Returns the position that an action asks for, before any limit or cost."""
    units = _units(rules, equity, price)
    if rules.action_is_target:
        return action * units
    if action == CLOSE:
        return 0.0
    return held + (units if action == BUY else -units if action == SELL else 0.0)


@in_place
def plan_orders(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray, equity: float
) -> None:
    """Queues this bar's orders, sales first. `planned_size` then gives each one's size."""
    t = account.bar
    account.queued, account.awaits_a_sale = 0, False
    since_last_open = at_closes = 0.0
    for k in range(len(positions) if len(positions) > 1 else 0):
        gain = _gain_since_last_open(rules[0], positions[k], bars, t, k)
        since_last_open += gain
        at_closes += gain * _has_only_closes(bars, t, k)
    for k in range(len(positions)):
        position = positions[k]
        position.closing = position.opening = position.fee_rate = 0.0
        position.refusal = ACCEPTED
        if not bars[t, k, IS_LISTED]:
            position.side, position.closing = -np.sign(position.size), abs(position.size)
            position.quote, is_queued = bars[t, k, OPEN], position.size != 0
        elif np.isnan(position.waiting):
            continue
        else:
            known = equity  # less what the others gain at prices that come after this open
            if bars[t, k, IS_AHEAD]:
                known -= since_last_open - _gain_since_last_open(rules[0], position, bars, t, k)
            elif not _has_only_closes(bars, t, k):
                known -= at_closes
            is_queued = _take_action(rules[k], account, position, bars, k, known)
            account.awaits_a_sale |= abs(position.waiting) < abs(position.target)
        if is_queued:
            positions[account.queued].queue = k
            account.queued += 1
    if account.queued:
        _sort_queue(rules, positions, account.queued)
        room, cash = _left_after_closing(rules, account, positions, bars, equity)
        if rules[0].size_is_share:
            _trim_alike(rules, account, positions, room, cash, TOLERANCE * abs(equity))
        else:
            _accept_in_turn(rules, account, positions, room, cash)
        for place in range(account.queued):
            k = positions[place].queue
            if bars[t, k, IS_LISTED]:
                _count_order(rules[k], account, positions[k])


@in_place
def planned_size(position: Position) -> float:
    return position.side * (position.closing + position.opening)


@in_place
def refuse(account: Account, position: Position, reason: int) -> None:
    position.target = np.nan  # so that asking again tries again
    account.rejected += 1
    account.last_refusal = position.refusal = reason


@kernel
def are_all_refused(accounts: Any) -> Any:
    """Says whether an account has given orders and had each refused, or which of an array have."""
    return (accounts.rejected > 0) & (accounts.rejected >= accounts.orders)


@in_place
def _has_only_closes(bars: np.ndarray, t: int, k: int) -> bool:
    return (
        bars[t, k, OPEN] == bars[t, k, CLOSING_PRICE]
        and bars[t - 1, k, OPEN] == bars[t - 1, k, CLOSING_PRICE]
    )


@in_place
def _gain_since_last_open(
    rules: Rules, position: Position, bars: np.ndarray, t: int, k: int
) -> float:
    then = valued_at(rules, bars, t - 1, k, position.size, bars[t - 1, k, OPEN])
    return position.size * (position.price - then * bars[t - 1, k, GROWTH] / bars[t, k, GROWTH])


@in_place
def _take_action(
    rules: Rules, account: Account, position: Position, bars: np.ndarray, k: int, equity: float
) -> bool:
    """Turns the waiting action into an order, if it needs one and this bar can fill it."""
    t, action, held = account.bar, position.waiting, position.size
    price, is_target = bars[t, k, OPEN], rules.action_is_target
    if not bars[t, k, IS_TRADED]:
        return False
    wanted = wanted_size(rules, action, held, equity, price)
    closes_all = action == (0 if is_target else CLOSE)
    side = np.sign(wanted - held) if is_target or closes_all else 1.0 if action == BUY else -1.0
    is_rebalancing = action * held > 0 and (rules.has_band or action == position.target)
    if is_target and is_rebalancing and not _has_left_band(rules, held, wanted):
        position.waiting = np.nan
        return False  # following every move of the price would only pay fees
    if is_too_good(rules, bars, t, k, side, price):
        return False
    position.waiting = np.nan
    if is_target:
        position.target = action
    if not side:
        return False

    position.side, position.quote = side, slipped(rules, side, price)
    equity += held * (position.quote - price)
    amount = abs(held) if closes_all else _units(rules, equity, position.quote)
    if is_target and not closes_all:
        amount = max(0.0, side * (action * amount - held))
    most = rules.max_volume_share * rules.multiplier * bars[t, k, VOLUME]
    if rules.max_volume_share and amount > most:
        amount, position.target = _in_lots(rules, most), np.nan
        account.capped += 1
        if closes_all or is_target:
            position.waiting = action  # the rest is for the next bar
        if amount == 0:
            return False
    position.fee_rate = fee_rate(rules, bars, t, k, amount)
    _divide_order(rules, position, amount, TOLERANCE * abs(equity) / position.quote)
    return True


@in_place
def _divide_order(rules: Rules, position: Position, amount: float, tolerance: float) -> None:
    """Sets the part that reduces the position, which always fills, and the part that must fit."""
    closable = max(0.0, -position.side * position.size)
    position.closing = closable if amount >= closable - tolerance else _in_lots(rules, amount)
    if amount > closable + tolerance:
        opening = amount - closable
        if rules.size_is_share:  # of which the fees are a part
            opening = (opening - rules.fixed_fee / position.quote) / (1 + position.fee_rate)
        position.opening = opening if _in_lots(rules, opening) > 0 else 0.0
    if not position.opening:
        position.refusal = UNDER_A_LOT


@in_place
def _sort_queue(rules: np.ndarray, positions: np.ndarray, length: int) -> None:
    """Sorts by `_turn`. It is a Shell sort, since NumPy's would allocate."""
    gap = length
    while gap > 1:
        gap = gap // 3 | 1
        for end in range(gap, length):
            k, place = positions[end].queue, end
            turn = _turn(rules[k], positions[k])
            while place >= gap:
                other = positions[place - gap].queue
                if _turn(rules[other], positions[other]) < turn:
                    break
                positions[place].queue, place = other, place - gap
            positions[place].queue = k


@in_place
def _turn(rules: Rules, position: Position) -> tuple[float, float, int]:
    """Puts sales first, then the orders that add least exposure, then the names in order."""
    return position.side, (position.opening - position.closing) * position.quote, rules.rank


@in_place
def _left_after_closing(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray, equity: float
) -> tuple[float, float]:
    """Returns the exposure that may still be added, and the cash, once the closing parts fill."""
    leverage = rules[0].leverage
    room, cash = leverage * equity - account.exposure, account.cash
    for place in range(account.queued):
        k = positions[place].queue
        position, held = positions[k], abs(positions[k].size)
        fees = position.closing * position.quote * position.fee_rate
        if position.closing:
            fees += rules[k].fixed_fee * bars[account.bar, k, IS_LISTED]
            cash += worth(rules[k], position, position.quote) * position.closing / held - fees
        if position.closing or position.opening:
            room += leverage * (position.size * (position.quote - position.price) - fees)
            room += held * position.price - (held - position.closing) * position.quote
    return room, cash


@in_place
def _trim_alike(
    rules: np.ndarray,
    account: Account,
    positions: np.ndarray,
    room: float,
    cash: float,
    dust: float,
) -> None:
    """Trims all shares of equity by one factor to the leverage, and all purchases to the cash."""
    needed = spent = 0.0
    for place in range(account.queued):
        k = positions[place].queue
        takes_room, takes_cash, fee = _cost_of_opening(rules[k], positions[k])
        room, cash = room - rules[k].leverage * fee, cash - fee
        needed += positions[k].opening * takes_room
        spent += positions[k].opening * max(0.0, takes_cash)
    by_leverage, by_cash = min(1.0, _JUST_UNDER * room / needed), np.inf
    for place in range(account.queued):
        k = positions[place].queue
        position, asked = positions[k], positions[k].opening
        if not asked:
            continue
        if position.side > 0 and by_cash == np.inf:  # the sales have added their proceeds
            by_cash = _JUST_UNDER * cash / spent
        size, price = _in_lots(rules[k], asked * min(by_leverage, by_cash)), position.quote
        margin, fee = size * price / rules[k].leverage, size * position.fee_rate * price
        if position.side > 0 and cash - margin - fee < 0:
            size -= rules[k].lot_size  # 100 lots at 1.1 cost the broker a little over 110
        position.opening = size if size * price > dust else 0.0
        cash -= position.opening * _cost_of_opening(rules[k], position)[1]
        if not position.opening:
            position.refusal = NO_CASH if by_cash <= by_leverage + TOLERANCE else OVER_THE_CAP
        if account.awaits_a_sale and min(by_leverage, by_cash) < 0.99:
            position.target = np.nan  # so that asking again completes it


@in_place
def _accept_in_turn(
    rules: np.ndarray, account: Account, positions: np.ndarray, room: float, cash: float
) -> None:
    """Accepts each number of units whole, if what the earlier ones have left allows it."""
    for place in range(account.queued):
        k = positions[place].queue
        position = positions[k]
        if not position.opening:
            continue
        size = _in_lots(rules[k], position.opening)
        takes_room, takes_cash, fee = _cost_of_opening(rules[k], position)
        allowed = (room - rules[k].leverage * fee) / takes_room
        affordable = (cash - fee) / takes_cash if position.side > 0 else np.inf
        if size * _JUST_UNDER <= min(allowed, affordable):
            position.opening, room = size, (allowed - size) * takes_room
            cash -= size * takes_cash + fee
        else:
            position.opening = 0.0
            position.refusal = NO_CASH if affordable <= allowed * (1 + TOLERANCE) else OVER_THE_CAP


@in_place
def _cost_of_opening(rules: Rules, position: Position) -> tuple[float, float, float]:
    """Returns the exposure and the cash that each unit takes up, and any fixed fee that is due."""
    margin = 1 / rules.leverage if position.side > 0 else -1.0  # a short sale adds to the cash
    return (
        position.quote * (1 + rules.leverage * position.fee_rate),
        position.quote * (margin + position.fee_rate),
        rules.fixed_fee if position.opening and not position.closing else 0.0,
    )


@in_place
def _count_order(rules: Rules, account: Account, position: Position) -> None:
    reason, position.refusal = position.refusal, ACCEPTED
    if position.closing and reason == UNDER_A_LOT:
        reason = ACCEPTED
    if rules.action_is_target and reason == UNDER_A_LOT:
        if position.size or not (rules.lot_size or rules.fixed_fee):
            return  # as near the target as lots, or rounding, allow
    elif rules.action_is_target and rules.size_is_share and reason != ACCEPTED:
        reason, position.target = ACCEPTED, np.nan  # trimmed to nothing, until there is room
    account.orders += 1
    if reason != ACCEPTED:
        refuse(account, position, reason)


@in_place
def _has_left_band(rules: Rules, held: float, wanted: float) -> bool:
    return rules.has_band and abs(held - wanted) > rules.rebalance_band * abs(wanted)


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
