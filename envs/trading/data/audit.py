"""Finds what in the prices would make a simulated profit or loss unreal.

A move is judged against the usual move of the bars around it, so that a crash in a turbulent market
passes and a bad tick in a calm one does not. Sizes are differences of log prices.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from envs.trading.data.instruments import Instrument
from envs.trading.prices.reader import SPLIT_SIZE

_FEWEST_BARS = 10  # fewer do not show what a usual move is
_NEARBY = 30  # bars on each side
_MOST_EXAMINED = 2000  # moves, from the largest down
_OUTLIER = 12  # usual moves
_NEVER_USUAL = np.log(5)
_SPLIT_IN_TWO = np.log(1.85)  # 2 for 1, less a day's move
_LONGEST_SPIKE = 60  # bars
_SHORTEST_STALE_RUN = 5  # bars, unless a jump follows
_NOTABLE_DIVIDENDS = 0.001  # of the price
_NOTABLE_SLIPPAGE = 0.05  # of what was asked for
_LISTED = 5

_Place = tuple[int, int, str]  # the first and last rows of a finding, and a remark


def audit_prices(instrument: Instrument, span: range, slippage: float) -> Iterator[str]:
    """Yields a message for each kind of finding. Costs are measured over `span` alone."""
    if len(instrument.frame) >= _FEWEST_BARS:
        yield from _find_unreal_bars(instrument)
    if len(span) > 1:
        traded = slice(instrument.rows[span.start], instrument.rows[span.stop - 1] + 1)
        yield from _find_uncounted_dividends(instrument, traded)
        yield from _find_uncharged_slippage(instrument.frame.iloc[traded], slippage)


def _find_unreal_bars(instrument: Instrument) -> Iterator[str]:
    bars = _Moves(instrument.frame)
    spikes, jumps = bars.find_spikes_and_jumps()
    if instrument.adjusted_close is not None:  # the reader has warned of the splits that it shows
        steps = np.abs(np.diff(_log_adjustments(instrument), prepend=np.nan))
        jumps = [jump for jump in jumps if not steps[jump[0]] > SPLIT_SIZE]
    findings = {
        "the price leaves its level and comes back, as with bad ticks or mixed units": spikes,
        "the price jumps and stays, as at an unadjusted split or a change of units": jumps,
        "a bar's high or low lies far from the closes around it": bars.find_long_wicks(),
        "the price stands still, as in a halt or a stale feed": bars.find_stale_runs(),
    }
    for finding, places in findings.items():
        if places:
            listing = _list_places(places, instrument.local_times)
            yield f"{finding}: {listing}. Orders fill at these prices, so check them"


class _Moves:
    """Measures each bar's move, and finds those that are out of proportion."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._volume = frame["volume"].to_numpy()
        high, low, close = (np.log(frame[name].to_numpy()) for name in ("high", "low", "close"))
        before = np.append(close[0], close[:-1])
        self._returns = close - before
        self._is_flat = high == low
        self._repeats = np.append(False, (high[1:] == high[:-1]) & (low[1:] == low[:-1]))
        up, down = high - np.maximum(before, close), low - np.minimum(before, close)
        self._wicks = np.where(up > -down, up, down)
        self._sizes = np.maximum(np.abs(self._returns), np.abs(self._wicks))
        sample = self._sizes[:: 1 + len(frame) // 20_000]
        moved = sample[sample > 0]  # in a thin market most bars are still, and a tick is large
        tick = np.median(moved) if len(moved) >= _FEWEST_BARS else 0
        self._usual_overall = max(np.quantile(sample, 0.75), tick / 2)

    def find_spikes_and_jumps(self) -> tuple[list[_Place], list[_Place]]:
        """Returns the moves that a later one undoes, and the others that look like splits."""
        rows = self._outliers(self._returns)
        moves = dict(zip(rows.tolist(), self._returns[rows].tolist(), strict=True))
        spikes, jumps = [], []
        for row, usual in zip(rows.tolist(), self._usual(rows), strict=True):
            if (move := moves.pop(row, None)) is None:
                continue  # it ended a spike
            remark = _as_change(move)
            later = range(row + 1, row + 1 + _LONGEST_SPIKE)
            back = next((end for end in later if abs(moves.get(end, 0) / move + 1) < 0.3), None)
            is_three_for_two = abs(abs(move) - np.log(1.5)) < 2 * usual + 0.005
            if back is not None:
                del moves[back]
                spikes.append((row, back - 1, remark))
            elif row == 1 and abs(move) > _SPLIT_IN_TWO:  # the first bar is the odd one
                spikes.append((0, 0, _as_change(-move)))
            elif abs(move) > _SPLIT_IN_TWO or is_three_for_two:
                jumps.append((row, row, remark))
        return spikes, jumps

    def find_long_wicks(self) -> list[_Place]:
        return [(row, row, _as_change(self._wicks[row])) for row in self._outliers(self._wicks)]

    def find_stale_runs(self) -> list[_Place]:
        """Returns the runs without trading that are too long for chance, or that end in a jump."""
        is_untraded = self._is_flat & (self._volume == 0) & self._volume.any()
        is_stale = is_untraded | (self._repeats & (self._returns == 0))
        firsts, stops = np.flatnonzero(np.diff(is_stale, prepend=0, append=0)).reshape(-1, 2).T
        # Where a price often repeats, as in a thin market, long runs come by chance.
        chance = len(firsts) / (np.count_nonzero(~is_stale) + 1)
        if not 0 < chance < 0.5:
            return []
        longest_by_chance = np.log(len(is_stale)) / -np.log(chance)
        lengths = stops - firsts
        is_long = lengths >= max(_SHORTEST_STALE_RUN, 4 * longest_by_chance)
        next_moves = np.abs(np.append(self._returns, 0)[stops])
        is_halt = is_untraded[firsts] | (lengths > longest_by_chance + 1)
        is_halt &= next_moves > max(0.02, _OUTLIER / 2 * self._usual_overall)
        return [
            (firsts[run], stops[run] - 1, f"{lengths[run]:,} bars" if lengths[run] > 1 else "1 bar")
            for run in np.flatnonzero(is_long | is_halt)
        ]

    def _outliers(self, moves: np.ndarray) -> np.ndarray:
        """Returns the rows, in order, at which these moves are out of proportion."""
        sizes = np.abs(moves)
        rows = np.flatnonzero(sizes > _outlier_size(self._usual_overall))
        rows = np.sort(rows[np.argsort(-sizes[rows], kind="stable")[:_MOST_EXAMINED]])
        return rows[sizes[rows] > _outlier_size(self._usual(rows))]

    def _usual(self, rows: np.ndarray) -> np.ndarray:
        width = min(2 * _NEARBY + 1, len(self._sizes))
        firsts = np.clip(rows - _NEARBY, 0, len(self._sizes) - width)
        nearby = self._sizes[firsts[:, np.newaxis] + np.arange(width)]
        return np.maximum(np.quantile(nearby, 0.75, axis=1), self._usual_overall)


def _outlier_size(usual: np.ndarray | float) -> np.ndarray:
    """Returns the size beyond which a move is suspect."""
    on_news = np.clip(100 * usual, 0.02, 0.1)  # short bars really move by dozens of usual moves
    return np.clip(_OUTLIER * usual, on_news, _NEVER_USUAL)


def _log_adjustments(instrument: Instrument) -> np.ndarray:
    """Returns the log of the adjusted close over the close, or NaN where that is not known."""
    factors = instrument.adjusted_close / instrument.frame["close"].to_numpy()
    return np.log(np.where(np.isfinite(factors) & (factors > 0), factors, np.nan))


def _find_uncounted_dividends(instrument: Instrument, traded: slice) -> Iterator[str]:
    if instrument.adjusted_close is None:
        return
    adjustments = _log_adjustments(instrument)[traded]
    steps = np.diff(adjustments[~np.isnan(adjustments)])
    paid = np.expm1(steps[np.abs(steps) <= SPLIT_SIZE].sum())
    if abs(paid) >= _NOTABLE_DIVIDENDS:
        times = instrument.local_times
        period = _name_period(times, traded.start, traded.stop - 1)
        yield (
            f"dividends are not counted: by the adjusted close they come to {paid:.1%} from "
            f"{period}, which a long would have earned and a short would have paid. "
            "Set adjust to true in data_options to count them"
        )


def _find_uncharged_slippage(frame: pd.DataFrame, slippage: float) -> Iterator[str]:
    if not slippage:
        return
    room = np.concatenate([frame["high"] / frame["open"] - 1, 1 - frame["low"] / frame["open"]])
    uncharged = 1 - np.minimum(room, slippage).mean() / slippage
    if uncharged >= _NOTABLE_SLIPPAGE:
        yield (
            f"{uncharged:.0%} of the slippage of {slippage:g} is not charged on the average order, "
            "since a fill stays within its bar's high and low. To charge it all, drop it and add "
            f"{2 * slippage:g} to spread"
        )


def _as_change(move: float) -> str:
    ratio = np.exp(move)
    return f"{ratio - 1:+.0%}" if 0.4 < ratio < 2.5 else f"times {ratio:.3g}"


def _list_places(places: Sequence[_Place], times: pd.DatetimeIndex) -> str:
    named = [
        f"{_name_period(times, first, last)} ({note})" for first, last, note in places[:_LISTED]
    ]
    if len(places) > _LISTED:
        named.append(f"and {len(places) - _LISTED:,} more")
    return ", ".join(named)


def _name_period(times: pd.DatetimeIndex, first: int, last: int) -> str:
    ends = dict.fromkeys(str(times[row]).removesuffix(" 00:00:00") for row in (first, last))
    return " to ".join(ends)
