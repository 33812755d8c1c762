"""Keeps the accounts that an agent sees while a price is suspect.

Only a later bar shows that a price was suspect, and an observation must not depend on that. So
until the price has come back, the agent sees a copy of its account that believes every price.
"""

from typing import Any

import numpy as np

from envs.kernels import in_place
from envs.trading.broker.books import Books
from envs.trading.broker.fast_engine import advance_account
from envs.trading.data.columns import CEILING, FLOOR

AsSeen = tuple[Any, ...] | None  # whether each bar has a suspect price, and then the copy's books


def new_copy(books: Books) -> AsSeen:
    """Returns None if no price is suspect."""
    in_doubt = ((books.bars[..., FLOOR] > 0) | (books.bars[..., CEILING] < np.inf)).any(axis=1)
    if not in_doubt.any():
        return None
    rules = books.rules.copy()
    rules["believes_prices"] = True
    return in_doubt, rules, books.bars, *(array.copy() for array in books[2:])


@in_place
def advance_copy(copy: AsSeen, books: Any, index: int, skip: int, actions: np.ndarray) -> None:
    """Takes a copy through a step that ends in doubt. Call it before the account takes the step."""
    if copy is None:
        return
    in_doubt, _, _, seen, seen_positions, seen_delayed = copy
    _, _, accounts, positions, delayed = books
    if not in_doubt[min(accounts[index].bar + skip, accounts[index].last_bar)]:
        return
    if not _is_shown(copy, accounts, index):
        seen[index] = accounts[index]
        for k in range(positions.shape[1]):
            seen_positions[index, k] = positions[index, k]
            for slot in range(delayed.shape[1]):
                seen_delayed[index, slot, k] = delayed[index, slot, k]
    advance_account(copy[1:], index, skip, actions, None)


@in_place
def advance_copies(copy: AsSeen, books: Any, skip: int, actions: np.ndarray) -> None:
    for index in range(actions.shape[1]):
        advance_copy(copy, books, index, skip, actions[:, index])


@in_place
def books_shown(copy: AsSeen, books: Any, index: int) -> Any:
    """Returns the books in which an agent sees this account."""
    if copy is None:
        return books
    return copy[1:] if _is_shown(copy, books[2], index) else books


def as_seen(copy: AsSeen, books: Books) -> tuple[np.ndarray, np.ndarray]:
    """Returns all the accounts and their positions, as an agent sees them."""
    if copy is None or not copy[0][books.accounts["bar"]].any():
        return books.accounts, books.positions
    is_shown = _is_shown.py_func(copy, books.accounts, slice(None))
    accounts, positions = books.accounts.copy(), books.positions.copy()
    accounts[is_shown], positions[is_shown] = copy[3][is_shown], copy[4][is_shown]
    return accounts, positions


@in_place
def _is_shown(copy: Any, accounts: np.ndarray, index: Any) -> Any:
    in_doubt, seen, bar = copy[0], copy[3], accounts[index]["bar"]
    return in_doubt[bar] & (seen[index]["bar"] == bar) & (bar > accounts[index]["first_bar"])
