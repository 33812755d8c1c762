"""Finds where a stop, a profit target, a margin call or ruin closes a position within a bar."""

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.broker.valuation import TOLERANCE, Bar, Others, bar_at, is_too_good, worth
from envs.trading.data.columns import LACKS_PATH

MARKET, STOP, LIMIT, DELISTING = range(4)  # the kinds of trade


@in_place
def snap_to_bar(level: float, bar: Bar) -> float:
    """Returns the bar's open, high or low if only rounding parts it from the level.

    1% under 41 comes to 40.589999999999996, which a low of 40.59 would otherwise miss.
    """
    for price in bar[:3]:
        if abs(price - level) <= TOLERANCE * price:
            return price
    return level


@in_place
def reached_at(level: float, direction: float, bar: Bar, lacks_path: bool) -> float:
    """Returns the first price at or past a level that the bar rises to, or falls to if -1.

    Without a true high and low, only the close shows that the level was passed. To fill at the
    level would leave out the bars that passed it and came back.
    """
    if direction * bar[0] >= direction * level:
        return bar[0]
    return bar[3] if lacks_path else level


@in_place
def plan_exit(
    rules: Rules, account: Account, position: Position, others: Others, bars: np.ndarray, k: int
) -> tuple[int, float]:
    """Returns the kind and price of the order that closes the position within this bar.

    MARKET means none. Only ruin closes it at a suspect price that is in its favour.
    """
    t, side = account.bar, np.sign(position.size)
    bar, lacks_path = bar_at(bars, t, k), bars[t, k, LACKS_PATH] > 0
    worst, best = (bar[2], bar[1]) if side > 0 else (bar[1], bar[2])
    # Times `side`, a higher price is always the better one.
    profit_level = snap_to_bar(position.average_price * (1 + side * rules.take_profit), bar)
    profit_price = reached_at(profit_level, side, bar, lacks_path)
    takes_profit = rules.take_profit > 0 and not is_too_good(rules, bars, t, k, -side, profit_price)
    if takes_profit and side * bar[0] >= side * profit_level:
        return LIMIT, profit_price  # the open comes before anything else in the bar

    margin = rules.maintenance_margin
    spare_if_sold_at_zero = others[0] + worth(rules, position, 0.0) - margin * others[1]
    stop_level = -spare_if_sold_at_zero / (position.size * (1 - side * margin))
    is_ruin = not margin
    loss_level = position.average_price * (1 - side * rules.stop_loss)
    if rules.stop_loss and side * loss_level > side * stop_level:
        stop_level, is_ruin = loss_level, False
    stop_level = snap_to_bar(stop_level, bar)
    stop_price = reached_at(stop_level, -side, bar, lacks_path)
    may_stop = is_ruin or not is_too_good(rules, bars, t, k, -side, stop_price)
    if may_stop and side * worst <= side * stop_level:
        account.terminated |= is_ruin
        return STOP, stop_price
    if takes_profit and side * best >= side * profit_level:
        return LIMIT, profit_price
    return MARKET, 0.0
