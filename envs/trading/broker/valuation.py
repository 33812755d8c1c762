"""Values an account's positions, at a cost for each trade that does not grow with their number."""

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Account, Position, Rules
from envs.trading.data.columns import CEILING, CLOSE, FLOOR, HIGH, LACKS_PATH, LOW, OPEN

TOLERANCE = 1e-9  # of equity or of a price: what rounding leaves over

Bar = tuple[float, float, float, float]  # open, high, low, close
Others = tuple[float, float]  # the cash and the other positions' worth; and their exposure


@in_place
def bar_at(bars: np.ndarray, t: int, k: int) -> Bar:
    """Returns the prices that follow the open. An open that stands in for none is the close."""
    opening, close = bars[t, k, OPEN], bars[t, k, CLOSE]
    if bars[t, k, LACKS_PATH]:
        return opening, max(opening, close), min(opening, close), close
    return opening, bars[t, k, HIGH], bars[t, k, LOW], close


@in_place
def valued_at(rules: Rules, bars: np.ndarray, t: int, k: int, size: float, price: float) -> float:
    """Returns the price, or if it is suspect and favours this position, the nearest sound one."""
    if rules.believes_prices:
        return price
    return min(price, bars[t, k, CEILING]) if size > 0 else max(price, bars[t, k, FLOOR])


@in_place
def is_too_good(rules: Rules, bars: np.ndarray, t: int, k: int, side: float, price: float) -> bool:
    """Says whether a purchase, if `side` is 1, or a sale would gain from a suspect price."""
    return side != 0 and valued_at(rules, bars, t, k, -side, price) != price


@in_place
def worth(rules: Rules, position: Position, price: float) -> float:
    size = position.size
    if size > 0:
        margin = size * position.average_price / rules.leverage
        return margin + size * (price - position.average_price)
    return size * price


@in_place
def revalue(rules: Rules, account: Account, positions: np.ndarray) -> float:
    """Adds up all the positions at their latest prices, and returns the equity."""
    account.worth = account.exposure = 0.0
    account.selected = -1
    for k in range(len(positions)):
        _count(rules, account, positions[k], 1.0)
    return account.cash + account.worth


@in_place
def select(rules: Rules, account: Account, positions: np.ndarray, k: int) -> Others:
    """Values everything but position `k`. Until the next call, only that position may change."""
    if account.selected >= 0:
        _count(rules, account, positions[account.selected], 1.0)
    account.selected = k
    _count(rules, account, positions[k], -1.0)
    return account.cash + account.worth, max(0.0, account.exposure)


@in_place
def _count(rules: Rules, account: Account, position: Position, sign: float) -> None:
    account.worth += sign * worth(rules, position, position.price)
    account.exposure += sign * abs(position.size) * position.price
