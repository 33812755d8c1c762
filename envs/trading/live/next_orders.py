"""Works out an agent's targets after the last bar, and the orders that reach them."""

from typing import NamedTuple

import numpy as np

from envs.trading.backtest.playing import Leg, start
from envs.trading.broker.books import HISTORY_COLUMNS, Books, new_books
from envs.trading.broker.fast_engine import FastEngine
from envs.trading.broker.orders import REFUSALS
from envs.trading.broker.valuation import revalue
from envs.trading.data.columns import (
    CLOSE,
    GROWTH,
    IS_LISTED,
    IS_OPEN,
    IS_TRADED,
    SPREAD,
    VOLUME,
    blank_bars,
)
from envs.trading.data.dataset import Dataset
from envs.trading.data.recent import recent_volume
from envs.trading.env.actions import as_weights
from envs.trading.settings import Settings

_MOST_REPLAYED = 20_000  # bars
_LIKE_THE_AGENTS = 0.25  # how far a real position may be from the simulated one, as a share of it


class Holdings(NamedTuple):
    """Holds a real account."""

    sizes: np.ndarray  # [K] in units of the price series
    equity: float


class Decision(NamedTuple):
    """Holds what an agent asks for after the last bar."""

    actions: np.ndarray  # [K] decoded
    weights: np.ndarray  # [K] the same, as shares of equity
    earlier_targets: np.ndarray  # [K] those that the holdings were traded to, or NaN


def decide(leg: Leg, settings: Settings, holdings: Holdings | None) -> Decision:
    """Backtests up to the last bar, and asks for one more action, with any real holdings in view.

    The backtest gives the agent its recurrent state, and positions where none are given.
    """
    first, last, skip = leg.data.first_bars[0], leg.data.last_bars[0], settings.skip_frame
    steps = min(last - first, _MOST_REPLAYED) // skip
    simulation = start(
        settings.model_copy(update={"engine": "fast"}), leg.data.from_bar(last - steps * skip)
    )
    books, (account,), (positions,) = simulation.books, *simulation.books[2:4]

    def act() -> np.ndarray:
        return simulation.decode(leg.agent.act({k: v[0] for k, v in simulation.observe().items()}))

    leg.agent.reset()
    for _ in range(steps):
        simulation.advance(act())
        if account["terminated"]:  # ruin in the past is no reason to give no order
            books.open(np.zeros(1, int), books.accounts["bar"].copy(), leg.data.last_bars)
    if holdings:
        _hold(books, holdings)
        simulation.copy_seen = None
    account["first_bar"] = account["bar"]  # so that there are targets, whatever the calendar
    actions = act()[0]
    sizes, prices = (positions[name][np.newaxis].copy() for name in ("size", "price"))
    weights = as_weights(actions, books.rules, sizes, books.accounts["equity"].copy(), prices)
    return Decision(actions[0], weights[0], positions["target"].copy())


def size_orders(
    actions: np.ndarray,
    earlier_targets: np.ndarray,
    holdings: Holdings,
    settings: Settings,
    data: Dataset,
) -> tuple[np.ndarray, str]:
    """Returns the orders for a next bar that opens at the last close, and any refusal's reason."""
    bars = data.bars[: data.last_bars[0] + 1][-_MOST_REPLAYED:]
    following, kept = blank_bars(len(data.names)), [IS_LISTED, SPREAD, GROWTH]
    following[:, :VOLUME], following[:, kept] = bars[-1][:, [CLOSE]], bars[-1][:, kept]
    following[:, IS_OPEN] = following[:, IS_TRADED] = following[:, IS_LISTED]
    following[:, VOLUME] = [recent_volume(bars, len(bars) - 1, k) for k in range(len(following))]
    at_once = settings.model_copy(update={"delay": 0, "stop_loss": None, "take_profit": None})
    books = new_books(at_once, data.names.tolist(), np.concatenate([bars, [following]]), 1)
    books.open(np.zeros(1, int), np.array([len(bars) - 1]), np.array([len(bars)]))
    _hold(books, holdings)
    books.positions["target"] = earlier_targets
    history = np.zeros((2, len(following), len(HISTORY_COLUMNS)))
    FastEngine(books, 1).advance(actions[np.newaxis, np.newaxis].copy(), history)
    return books.positions["order_size"][0], REFUSALS[books.accounts["last_refusal"][0]]


def _hold(books: Books, holdings: Holdings) -> None:
    """Puts real holdings in the books. One like the simulated keeps its entry and target."""
    (account,), (positions,) = books.accounts, books.positions
    simulated = positions["size"] * holdings.equity / account["equity"]
    is_alike = np.abs(holdings.sizes - simulated) <= _LIKE_THE_AGENTS * np.abs(simulated)
    positions["target"][~is_alike] = np.nan
    positions["average_price"][~is_alike] = positions["price"][~is_alike]
    positions["size"] = holdings.sizes
    account["peak"] *= holdings.equity / account["equity"]
    account["equity"], account["cash"] = holdings.equity, 0
    account["cash"] = holdings.equity - revalue(books.rules[0], account, positions)
