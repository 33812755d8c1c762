"""Takes an account through a bar: its dividends and splits, orders, exits, interest and ruin.

Both engines call these compiled functions, and differ only in who fills the orders. A bar is
`submit` and `open_bar`, then `next_trade` and `record_fill` until there are no more, and `settle`.
"""

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.broker.costs import fee_rate
from envs.trading.broker.exits import DELISTING, MARKET, plan_exit
from envs.trading.broker.orders import HOLD, NO_CASH, plan_order, refuse, wanted_size
from envs.trading.broker.valuation import TOLERANCE, bar_at, revalue, select, worth
from envs.trading.data.columns import CLOSE, DIVIDEND, IS_LISTED, IS_OPEN, OPEN, SPLIT, YEARS

Trade = tuple[int, int, float, float]  # the instrument, the kind, the signed size and the level


@in_place
def submit(
    rules: Rules,
    account: Account,
    positions: np.ndarray,
    delayed: np.ndarray,
    actions: np.ndarray,
    are_new: bool,
) -> None:
    """Passes on the actions whose delay is over. Call it before each bar, with new ones or not.

    Each then waits for its instrument's next open, unless a later one replaces it. NaN is none.
    """
    for k in range(len(positions)):
        action = actions[k] if are_new else np.nan
        if len(delayed):
            slot = account.bar % len(delayed)
            action, delayed[slot, k] = delayed[slot, k], action
        if not np.isnan(action) and (rules.action_is_target or action != HOLD):
            positions[k].waiting = action


@in_place
def open_bar(rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray) -> None:
    """Moves to the next bar's open, books its splits and dividends, and queues its orders."""
    account.bar += 1
    account.orders_taken = account.exits_checked = 0
    for k in range(len(positions)):
        position, bar = positions[k], bars[account.bar, k]
        position.price = bar[OPEN]
        position.order_size = position.order_price = position.order_fee = 0.0
        position.exit_size = position.exit_price = position.exit_fee = 0.0
        if bar[SPLIT] != 1:
            position.size *= bar[SPLIT]
            position.average_price /= bar[SPLIT]
        account.cash += position.size * bar[DIVIDEND]
        if not bar[IS_LISTED]:
            position.waiting = position.target = np.nan
    _queue_orders(rules, account, positions, bars)


@in_place
def _queue_orders(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray
) -> None:
    """Puts first the orders that add least exposure, so that sales pay for purchases."""
    equity = revalue(rules[0], account, positions)
    account.queued, account.awaits_a_sale = 0, False
    for k in range(len(positions)):
        position, bar = positions[k], bars[account.bar, k]
        if not bar[IS_LISTED] and position.size:
            position.growth = -np.inf
        elif bar[IS_OPEN] and not np.isnan(position.waiting):
            wanted = wanted_size(rules[k], position.waiting, position.size, equity, position.price)
            position.growth = (abs(wanted) - abs(position.size)) * position.price
        else:
            account.awaits_a_sale |= abs(position.waiting) < abs(position.target)
            continue
        positions[account.queued].queue = k
        account.queued += 1
    _sort_queue(positions, account.queued)


@in_place
def _sort_queue(positions: np.ndarray, length: int) -> None:
    """Sorts by growth and then by instrument. It is a Shell sort, since NumPy's would allocate."""
    gap = length
    while gap > 1:
        gap = gap // 3 | 1
        for end in range(gap, length):
            k, place = positions[end].queue, end
            while place >= gap:
                other = positions[place - gap].queue
                if (positions[other].growth, other) < (positions[k].growth, k):
                    break
                positions[place].queue, place = other, place - gap
            positions[place].queue = k


@in_place
def next_trade(
    rules: np.ndarray, account: Account, positions: np.ndarray, bars: np.ndarray
) -> Trade:
    """Returns this bar's next trade, and sets its position's `fee_rate`. A size of 0 means none."""
    t = account.bar
    while account.orders_taken < account.queued:
        k = positions[account.orders_taken].queue
        account.orders_taken += 1
        if not bars[t, k, IS_LISTED]:
            select(rules[k], account, positions, k)
            positions[k].fee_rate = 0.0
            return k, DELISTING, -positions[k].size, 0.0
        size = plan_trade(rules[k], account, positions, bars, k)
        if size:
            positions[k].fee_rate = fee_rate(rules[k], bars, t, k, size)
            return k, MARKET, size, 0.0
    for k in range(account.exits_checked, len(positions)):
        account.exits_checked += 1
        position, bar = positions[k], bar_at(bars, t, k)
        if position.size and bars[t, k, IS_OPEN]:
            others = select(rules[k], account, positions, k)
            kind, level = plan_exit(rules[k], account, position, others, bar)
            if kind != MARKET:
                position.fee_rate = fee_rate(rules[k], bars, t, k, position.size)
                return k, kind, -position.size, level
            position.price = bar[2] if position.size > 0 else bar[1]  # all may be at their worst
    return 0, MARKET, 0.0, 0.0


@in_place
def plan_trade(
    rules: Rules, account: Account, positions: np.ndarray, bars: np.ndarray, k: int
) -> float:
    """Takes an instrument's waiting action, and returns the signed size to trade, or 0."""
    position, others = positions[k], select(rules, account, positions, k)
    size = plan_order(rules, account, position, others, bars, k)
    if size and account.awaits_a_sale and rules.action_is_target:  # in a market that is closed
        equity = others[0] + worth(rules, position, position.price)
        wanted = wanted_size(rules, position.target, position.size, equity, position.price)
        if abs(position.size + size) < 0.99 * abs(wanted):
            position.target = np.nan  # so that asking again completes it
    return size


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
    for k in range(len(positions)):
        notional = positions[k].size * positions[k].price
        long += max(0.0, notional)
        borrowing += all_rules[k].borrow_rate * max(0.0, -notional)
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
