"""Finds bad ticks that are too slight to tell one by one, from how many large moves are undone.

This looks at all the bars, so only the verdict of a backtest may use it.
"""

import numpy as np

_MEDIAN_OF_NORMAL = 0.6745  # the median size of a standard normal number
_LARGE, _GROSS = 2, 9  # usual moves. A gross one is judged by itself
_SOON = 5  # bars
_FEWEST_MOVES = 30
_ODDS, _ERRORS = 3, 2.5  # by which reversals must outnumber the moves that go on


def after_doubtful_moves(closes: np.ndarray) -> np.ndarray:
    """Marks the bars after each large move, if such moves are undone far more often than repeated.

    They are marked whether or not the move is undone, so that no outcome is picked out.
    """
    moves = np.diff(np.log(closes), prepend=np.log(closes[0]))
    sizes = np.abs(moves)
    if np.count_nonzero(sizes) < _FEWEST_MOVES:
        return np.zeros(len(closes), bool)
    usual = np.median(sizes[sizes > 0]) / _MEDIAN_OF_NORMAL
    is_large = (sizes > _LARGE * usual) & (sizes < _GROSS * usual)
    rows = np.flatnonzero(is_large)
    pairs = (moves[rows[1:]] * moves[rows[:-1]])[np.diff(rows) <= _SOON]
    undone, repeated = np.count_nonzero(pairs < 0), np.count_nonzero(pairs > 0)
    is_dirty = undone > _ODDS * repeated and undone - repeated > _ERRORS * np.sqrt(len(pairs))
    return is_dirty & (np.convolve(is_large, np.ones(_SOON))[: len(closes)] > 0)
