"""Finds the prices that may not be real: runs of bad closes, and bad opens, highs and lows.

A price is suspect once a later one has undone it, and nothing after that is looked at. Moves are
differences of log prices. They are judged against the usual move before them, so that a crash in a
turbulent market passes and a bad tick in a calm one does not.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from envs.trading.data.columns import PRICES

_FEWEST_BARS = 10  # fewer do not show what a usual move is
_RECENT, _STRIDE, _EARLIER = 30, 10, 24  # moves in a median, between two, and medians remembered
_MEDIAN_OF_NORMAL = 0.6745  # the median size of a standard normal number
_USUAL_AT_REST = 0.003  # where the price has hardly ever moved
_LARGEST_USUAL = 0.15

# These are in usual moves, which on a random walk are standard deviations.
_OUTLIER = 3.0  # enough for a spike, where most of the latest outliers were spikes
_BAD_OPEN = 4.0
_SPIKE = 6.0  # enough for a spike of one bar, or a high or a low
_LONG_SPIKE = 9.0  # enough for a spike of any length
_GROSS = 11.0

_BRIEF, _LONGEST_SPIKE = 5, 60  # bars
_ENOUGH_EVIDENCE, _MOST_EVIDENCE = 7, 12  # a spike adds three or five, and each outlier takes one
_SPLIT_IN_TWO = np.log(1.85)  # 2 for 1, less a day's move
_UNBELIEVABLE = np.log(3)  # in the last bars, which leave a price no time to come back
_LARGE = 2.0  # usual moves, for ticks that show only in the whole series
_ODDS, _ERRORS = 3, 3  # by which reversals must outnumber the moves that go on


class Place(NamedTuple):
    """Holds a run of an instrument's bars, and how far their prices are out of place."""

    first: int
    last: int
    move: float


class Suspects:
    """Finds the suspect prices of one instrument.

    Args:
        frame: its bars, adjusted for dividends and splits.
        is_delisted: if so, its last close may hold the loss of the delisting.

    Attributes:
        spikes: the runs of closes that leave the price's level and come back.
        wicks: the opens, highs and lows that lie far from the closes around them.
        jumps: the moves that look like splits. They last, so they are traded.
        floor, ceiling: for each bar, between which a price is believed. Most are 0 and infinity.
    """

    def __init__(self, frame: pd.DataFrame, *, is_delisted: bool) -> None:
        self._open, self._high, self._low, self._close = np.log(frame[PRICES].to_numpy().T)
        self._moves = np.diff(self._close, prepend=self._close[0])
        self._usual = _usual_moves(np.abs(self._moves))
        is_outlier = np.abs(self._moves) > _OUTLIER * self._usual
        self._outliers = np.flatnonzero(is_outlier)
        self._level = np.cumsum(self._moves * is_outlier)  # the price, without its ordinary moves
        self._bounds = np.full((2, len(frame)), -np.inf)  # the floor, and minus the ceiling

        self.spikes = list(self._find_spikes())
        self.jumps = list(self._find_jumps())
        if self.jumps and not is_delisted:
            first, _, move = self.jumps[-1]
            if first >= len(frame) - _BRIEF and abs(move) > _UNBELIEVABLE:
                self._doubt(first, len(frame))
        self.wicks = sorted([*self._find_wicks(side=1), *self._find_wicks(side=-1)])
        self.floor, self.ceiling = np.exp(self._bounds[0]), np.exp(-self._bounds[1])

    def is_gross(self, place: Place) -> bool:
        """Says whether real prices hardly ever move so far."""
        return abs(place.move) > _GROSS * self._usual[place.first]

    def _find_spikes(self) -> Iterator[Place]:
        """Takes the outliers in turn, and looks back for one that each undoes."""
        earlier: deque[int] = deque()
        ends, evidence = set(), 0
        for row in self._outliers.tolist():
            while earlier and row - earlier[0] > _LONGEST_SPIKE:
                earlier.popleft()
            evidence = max(0, evidence - 1)
            for first in reversed(earlier):
                size, length = self._size_of_spike(first, row), row - first
                is_fresh = first not in ends and length <= _BRIEF
                if not (size and (is_fresh or self._leaves_its_level(first, length))):
                    continue
                if evidence < _ENOUGH_EVIDENCE / 2:  # or else the nearby moves are bad ticks too
                    size /= self._turbulence(first, row)
                is_clear = size > min(_LONG_SPIKE, _SPIKE * length**0.25)
                if is_clear or size > _OUTLIER * length**0.2:
                    evidence = min(_MOST_EVIDENCE, evidence + 3 + 2 * is_clear)
                if is_clear or (evidence >= _ENOUGH_EVIDENCE and size > _OUTLIER * length**0.1):
                    if first not in ends:
                        ends.add(row)
                    self._doubt(first, row)
                    yield Place(first, row - 1, self._moves[first])
                break
            earlier.append(row)

    def _size_of_spike(self, first: int, stop: int) -> float:
        """Returns by how many usual moves these bars stand apart, or 0 if they do not come back."""
        before, after, usual = self._level[first - 1], self._level[stop], self._usual[first]
        if abs(after - before) >= abs(self._moves[stop]):
            return 0.0
        inside = self._level[first:stop]
        apart = min(np.abs(inside - before).min(), np.abs(inside - after).min())
        return apart / usual if abs(after - before) < max(0.4 * apart, min(apart, 5 * usual)) else 0

    def _turbulence(self, first: int, stop: int) -> float:
        """Returns how far the other moves nearby exceed the usual. A crash stirs them up."""
        nearby = np.r_[max(0, first - _BRIEF) : first, first + 1 : stop]
        return max(1.0, 0.8 * np.median(np.abs(self._moves[nearby])) / self._usual[first])

    def _leaves_its_level(self, first: int, length: int) -> bool:
        """Tells a spike from the sound bars between two spikes."""
        level = np.median(self._level[max(0, first - 2 * length - 9) : first])
        left, reached = np.abs(self._level[first - 1 : first + 1] - level)
        return left < reached and length <= first

    def _doubt(self, first: int, stop: int) -> None:
        """Bounds each bar of a spike by the close that it would have had without the spike."""
        offsets = self._level[first:stop] - self._level[first - 1]
        for row, offset in zip(range(first, stop), offsets, strict=True):
            self._bound(row, -np.sign(offset), self._close[row] - offset, abs(offset) / 2)
        if stop < len(self._close):  # the next bar may open at the last bad close
            side, margin = -np.sign(offsets[-1]), abs(offsets[-1]) / 2
            if side * (self._close[stop] - (self._low if side > 0 else self._high)[stop]) > margin:
                self._bound(stop, side, self._close[stop], margin)

    def _bound(self, row: int, side: float, sound: float, margin: float) -> None:
        """Sets a floor if `side` is 1, or a ceiling. An open within the margin stays believed."""
        if 0 < side * (sound - self._open[row]) < margin:
            sound = self._open[row]
        bounds = self._bounds[int(side < 0)]
        bounds[row] = max(bounds[row], side * sound)

    def _find_wicks(self, side: int) -> Iterator[Place]:
        """Finds the lows if `side` is 1, or the highs."""
        nearest = np.minimum(side * self._close, side * (self._close - self._moves))
        lengths = nearest - side * (self._low if side > 0 else self._high)
        margins = _BAD_OPEN * self._usual
        is_bad = (lengths > _SPIKE * self._usual) | (nearest - side * self._open > margins)
        # Of real prices that move so far within a bar, many close there.
        is_long = lengths > _OUTLIER * self._usual
        closes_so_far = np.searchsorted(self._outliers, np.arange(len(lengths)))
        is_bad |= is_long & (is_long.cumsum() > 2 + 2 * closes_so_far)
        for row in np.flatnonzero(is_bad).tolist():
            self._bound(row, side, side * nearest[row], margins[row])
            yield Place(row, row, -side * lengths[row])

    def _find_jumps(self) -> Iterator[Place]:
        explained = {row for first, last, _ in self.spikes for row in range(first, last + 2)}
        for row in self._outliers.tolist():
            jump = Place(row, row, self._moves[row])
            is_three_for_two = abs(abs(jump.move) - np.log(1.5)) < 2 * self._usual[row] + 0.005
            is_like_a_split = is_three_for_two or abs(jump.move) > _SPLIT_IN_TWO
            if is_like_a_split and row not in explained and self.is_gross(jump):
                if row > 1:
                    yield jump
                else:  # the first bar is the odd one, and no order can fill in it
                    self.spikes.insert(0, Place(0, 0, -jump.move))


def _usual_moves(sizes: np.ndarray) -> np.ndarray:
    """Returns a robust standard deviation of the moves before each bar, or of the first few.

    Bars at rest are left out, since in a thin market most are, and a tick is large.
    """
    if len(sizes) < _FEWEST_BARS:
        return np.full(len(sizes), np.inf)
    has_moved = sizes > 0
    if len(moves := sizes[has_moved]) < _FEWEST_BARS:
        return np.full(len(sizes), _USUAL_AT_REST)
    windows = sliding_window_view(moves, min(_RECENT, len(moves)))[::_STRIDE]
    quartile, median = np.quantile(windows, [0.25, 0.5], axis=1)
    recent = np.minimum(median, 5 * quartile)  # half of the moves may be bad ticks
    lasting = pd.Series(recent).rolling(_EARLIER, 1).median().to_numpy()
    usual = (np.maximum(lasting, 0.9 * recent) / _MEDIAN_OF_NORMAL).clip(max=_LARGEST_USUAL)
    return usual[((has_moved.cumsum() - has_moved - _RECENT) // _STRIDE).clip(0)]


def after_doubtful_moves(closes: np.ndarray) -> np.ndarray:
    """Marks the bars from each large move on, if such moves are undone far too often.

    This finds bad ticks that are too slight to tell one by one. It looks at all the bars, so only
    the verdict of a backtest may use it. Bars are marked whether or not the move is undone, so that
    no outcome is picked out.
    """
    moves = np.diff(np.log(closes), prepend=np.log(closes[0]))
    if np.count_nonzero(moves) < _RECENT:
        return np.zeros(len(closes), bool)
    sizes = np.abs(moves) / np.median(np.abs(moves[moves != 0])) * _MEDIAN_OF_NORMAL
    is_large, is_rare = ((sizes > least) & (sizes < _LONG_SPIKE) for least in (_LARGE, _OUTLIER))

    undone, repeated = _count_sequels(moves, is_large)
    are_many = (
        undone > _ODDS * repeated and undone - repeated > _ERRORS * (undone + repeated) ** 0.5
    )
    # A few ticks are too few for that, but then make up most of the rare moves.
    undone, repeated = _count_sequels(moves, is_rare)
    are_most = undone > max(2, _ODDS * repeated) and 4 * undone >= np.count_nonzero(is_rare)
    is_doubtful = is_large if are_many else is_rare & are_most
    return np.convolve(is_doubtful, np.ones(_BRIEF))[: len(closes)] > 0


def _count_sequels(moves: np.ndarray, is_chosen: np.ndarray) -> tuple[int, int]:
    """Counts the chosen moves that the next one soon undoes, and those that it soon repeats."""
    rows = np.flatnonzero(is_chosen)
    pairs = (moves[rows[1:]] * moves[rows[:-1]])[np.diff(rows) <= _BRIEF]
    return int(np.count_nonzero(pairs < 0)), int(np.count_nonzero(pairs > 0))
