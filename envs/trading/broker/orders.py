"""Turns an action into the size of an order, within the leverage, the cash, lots and volume."""

from typing import Any

import numpy as np

from envs.kernels import in_place, kernel
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.broker.costs import fee_rate, slipped
from envs.trading.broker.valuation import TOLERANCE, Others, bar_at, worth
from envs.trading.data.columns import VOLUME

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
def plan_order(
    rules: Rules, account: Account, position: Position, others: Others, bars: np.ndarray, k: int
) -> float:
    """Takes the waiting action, and returns the signed size to trade at this bar's open, or 0."""
    action, held, bar = position.waiting, position.size, bar_at(bars, account.bar, k)
    position.waiting = np.nan
    wanted = wanted_size(rules, action, held, others[0] + worth(rules, position, bar[0]), bar[0])
    is_rebalancing = action * held > 0 and (rules.has_band or action == position.target)
    if rules.action_is_target and is_rebalancing and not _has_left_band(rules, held, wanted):
        return 0.0  # following every move of the price would only pay fees
    if rules.action_is_target:
        position.target = action
    closes_all = action == (0 if rules.action_is_target else CLOSE)
    if wanted == held and (closes_all or rules.action_is_target):
        return 0.0

    direction = np.sign(wanted - held)
    if not (closes_all or rules.action_is_target):
        direction = 1.0 if action == BUY else -1.0
    price = slipped(rules, direction, bar[0], bar[1] if direction > 0 else bar[2])
    equity = others[0] + worth(rules, position, price)
    amount = abs(held) if closes_all else _units(rules, equity, price)
    if rules.action_is_target and not closes_all:
        amount = max(0.0, direction * (action * amount - held))
    most = rules.max_volume_share * rules.multiplier * bars[account.bar, k, VOLUME]
    if rules.max_volume_share and amount > most:
        amount, position.target = _in_lots(rules, most), np.nan
        account.capped += 1
        if closes_all or rules.action_is_target:
            position.waiting = action  # the rest is for the next bar
        if amount == 0:
            return 0.0

    # The part that reduces the position always goes through.
    tolerance, closable = TOLERANCE * abs(equity) / price, max(0.0, -direction * held)
    closing = closable if amount >= closable - tolerance else _in_lots(rules, amount)
    opening, refusal = 0.0, UNDER_A_LOT
    if amount > closable + tolerance:
        kept = others[1] + (abs(held) - closing) * price
        fee = fee_rate(rules, bars, account.bar, k, amount)
        opening, refusal = _plan_opening(
            rules, fee, account.cash, equity, kept, direction, price, closing, amount - closing
        )
    is_near = rules.action_is_target and held != 0 and refusal == UNDER_A_LOT
    if closing + opening == 0 and (is_near or (rules.has_band and is_rebalancing)):
        return 0.0  # as near the target as lots and the leverage allow
    account.orders += 1
    if opening == 0 and (closing == 0 or refusal != UNDER_A_LOT):
        refuse(account, position, refusal)
    return direction * (closing + opening)


@in_place
def _has_left_band(rules: Rules, held: float, wanted: float) -> bool:
    return rules.has_band and abs(held - wanted) > rules.rebalance_band * abs(wanted)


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
    fee: float,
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
    return (size, ACCEPTED) if size * price > TOLERANCE * abs(equity) else (0.0, limit)
