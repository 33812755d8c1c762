"""Finds bad ticks that are too slight to tell one by one, from how many large moves are undone.

This looks at all the bars, so only the verdict of a backtest may use it.
"""

import numpy as np

_MEDIAN_OF_NORMAL = 0.6745  # the median size of a standard normal number
_LARGE, _RARE, _GROSS = 2, 3, 9  # usual moves. A gross one is judged by itself
_SOON = 5  # bars
_FEWEST_MOVES = 30
_ODDS, _ERRORS = 3, 3  # by which reversals must outnumber the moves that go on


def after_doubtful_moves(closes: np.ndarray) -> np.ndarray:
    """Marks the bars from each large move on, if such moves are undone far too often.

    They are marked whether or not the move is undone, so that no outcome is picked out.
    """
    moves = np.diff(np.log(closes), prepend=np.log(closes[0]))
    if np.count_nonzero(moves) < _FEWEST_MOVES:
        return np.zeros(len(closes), bool)
    sizes = np.abs(moves) / np.median(np.abs(moves[moves != 0])) * _MEDIAN_OF_NORMAL
    is_large, is_rare = ((sizes > least) & (sizes < _GROSS) for least in (_LARGE, _RARE))

    undone, repeated = _count_sequels(moves, is_large)
    are_many = (
        undone > _ODDS * repeated and undone - repeated > _ERRORS * (undone + repeated) ** 0.5
    )
    # A few ticks are too few for that, but then make up most of the rare moves.
    undone, repeated = _count_sequels(moves, is_rare)
    are_most = undone > max(2, _ODDS * repeated) and 4 * undone >= np.count_nonzero(is_rare)
    is_doubtful = is_large if are_many else is_rare & are_most
    return np.convolve(is_doubtful, np.ones(_SOON))[: len(closes)] > 0


def _count_sequels(moves: np.ndarray, is_chosen: np.ndarray) -> tuple[int, int]:
    """Counts the chosen moves that the next one soon undoes, and those that it soon repeats."""
    rows = np.flatnonzero(is_chosen)
    pairs = (moves[rows[1:]] * moves[rows[:-1]])[np.diff(rows) <= _SOON]
    return int(np.count_nonzero(pairs < 0)), int(np.count_nonzero(pairs > 0))
