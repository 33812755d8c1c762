"""Takes an account through a bar: its dividends and splits, orders, exits, interest and ruin.

Both engines call these compiled functions, and differ only in who fills the orders. A bar is
`submit` and `open_bar`, then `next_trade` and `record_fill` until there are no more, and `settle`.
"""

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.broker.costs import fee_rate
from envs.trading.broker.exits import DELISTING, MARKET, plan_exit
from envs.trading.broker.orders import HOLD, NO_CASH, plan_orders, planned_size, refuse
from envs.trading.broker.valuation import TOLERANCE, bar_at, revalue, select, valued_at
from envs.trading.data.columns import (
    CEILING,
    CLOSE,
    DIVIDEND,
    FLOOR,
    IS_AHEAD,
    IS_LISTED,
    IS_TRADED,
    OPEN,
    SPLIT,
    YEARS,
)

Trade = tuple[int, int, float, float]  # the instrument, the kind, the signed size and the level


@in_place
def submit(
    rules: Rules,
    account: Account,
    positions: np.ndarray,
    delayed: np.ndarray,
    next_bar: np.ndarray,
    actions: np.ndarray,
    are_new: bool,
) -> None:
    """Passes on the actions whose delay is over. Call it before each bar, with new ones or not.

    Each then waits for its instrument's next open, unless a later one replaces it. NaN is none.
    An open that comes before a close that the agent has seen is passed over.
    """
    for k, position in enumerate(positions):
        if not np.isnan(position.following):
            position.waiting, position.following = position.following, np.nan
        action = actions[k] if are_new else np.nan
        if len(delayed):
            slot = account.bar % len(delayed)
            action, delayed[slot, k] = delayed[slot, k], action
        if np.isnan(action) or (action == HOLD and not rules.action_is_target):
            continue
        if next_bar[k, IS_AHEAD] and not len(delayed):
            position.following = action
        else:
            position.waiting = action


@in_place
def open_bar(rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    """Moves to the next bar's open, books its splits and dividends, and queues its orders."""
    account.bar += 1
    account.orders_taken = account.exits_checked = 0
    for k in range(len(positions)):
        position, bar = positions[k], bars[account.bar, k]
        position.order_size = position.order_price = position.order_fee = 0.0
        position.exit_size = position.exit_price = position.exit_fee = 0.0
        if bar[SPLIT] != 1:
            position.size *= bar[SPLIT]
            position.average_price /= bar[SPLIT]
        account.cash += position.size * bar[DIVIDEND]
        if not bar[IS_LISTED]:
            position.waiting = position.following = position.target = np.nan
    plan_orders(rules, account, positions, bars, _value_at_open(rules[0], account, positions, bars))


@in_place
def next_trade(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray
) -> Trade:
    """Returns this bar's next trade, and sets its position's `fee_rate`. A size of 0 means none."""
    t = account.bar
    while account.orders_taken < account.queued:
        k = positions[account.orders_taken].queue
        account.orders_taken += 1
        size = planned_size(positions[k])
        if size:
            if not bars[t, k, IS_LISTED]:
                return k, DELISTING, size, 0.0
            positions[k].fee_rate = fee_rate(rules[k], bars, t, k, size)
            return k, MARKET, size, 0.0
    if account.queued and not account.exits_checked:
        _value_at_open(rules[0], account, positions, bars)
    for k in range(account.exits_checked, len(positions)):
        account.exits_checked += 1
        position = positions[k]
        if position.size and bars[t, k, IS_TRADED]:
            others = select(rules[k], account, positions, k)
            kind, level = plan_exit(rules[k], account, position, others, bars, k)
            if kind != MARKET:
                position.fee_rate = fee_rate(rules[k], bars, t, k, position.size)
                return k, kind, -position.size, level
            _, high, low, _ = bar_at(bars, t, k)
            worst = low if position.size > 0 else high  # all may be at their worst at once
            position.price = valued_at(rules[k], bars, t, k, position.size, worst)
    return 0, MARKET, 0.0, 0.0


@in_place
def _value_at_open(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray
) -> float:
    t = account.bar
    for k in range(len(positions)):
        positions[k].price = valued_at(rules, bars, t, k, positions[k].size, bars[t, k, OPEN])
    return revalue(rules, account, positions)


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
    fixed_fee = rules.fixed_fee if fill[0] and kind != DELISTING else 0.0
    account.cash -= fixed_fee
    fee = abs(fill[0]) * fill[1] * position.fee_rate + fixed_fee
    if kind == MARKET:
        position.order_size, position.order_price, position.order_fee = fill[0], fill[1], fee
    else:
        position.exit_size, position.exit_price, position.exit_fee = fill[0], fill[1], fee
    if abs(fill[0]) < abs(ordered) * (1 - 1e-12):  # the broker dropped the opening part
        refuse(account, position, NO_CASH)


@in_place
def mark_at_close(account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    for k in range(len(positions)):
        positions[k].price = bars[account.bar, k, CLOSE]


@in_place
def settle(
    all_rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray, value: float
) -> None:
    """Takes the broker's `value` at the close, charges interest, and ends the episode if due."""
    interest = account.yearly_interest * bars[account.bar, 0, YEARS]  # on the last close's holdings
    rules, long, borrowing = all_rules[0], 0.0, 0.0
    account.doubted_gain = account.doubted_loss = 0.0
    for k, position in enumerate(positions):
        bar, price = bars[account.bar, k], position.price
        sound = price if rules.believes_prices else min(max(price, bar[FLOOR]), bar[CEILING])
        account.doubted_gain += max(0.0, position.size * (price - sound))
        account.doubted_loss += max(0.0, position.size * (sound - price))
        notional = position.size * valued_at(rules, bars, account.bar, k, position.size, price)
        long += max(0.0, notional)
        borrowing += all_rules[k].borrow_rate * max(0.0, -notional)
    value -= account.doubted_gain
    borrowed = max(0.0, long - value) if long else 0.0
    earning = rules.cash_rate * max(0.0, value - interest - long)  # not on a short sale's proceeds
    account.yearly_interest = borrowing + rules.funding_rate * borrowed - earning
    account.cash -= interest
    equity = value - interest
    if account.terminated:  # sold out at the price of ruin, give or take rounding
        equity = min(equity, 0.0)
    account.equity = equity
    account.peak = max(account.peak, equity)
    lost, gained = 1 - equity / account.peak, equity / rules.cash - 1
    account.terminated = (
        equity <= 0
        or (rules.drawdown_call > 0 and lost >= rules.drawdown_call * (1 - TOLERANCE))
        or (rules.target_call > 0 and gained >= rules.target_call * (1 - TOLERANCE))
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
        row[6], row[7] = position.order_fee, position.exit_fee
