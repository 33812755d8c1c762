"""Audits an instrument's prices, and puts what it finds into columns and into words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from envs.trading.data.columns import (
    CEILING,
    FLOOR,
    GROWTH,
    IS_SUSPECT,
    IS_TRADED,
    LACKS_PATH,
    PRICES,
)
from envs.trading.data.halts import find_halts, lacks_path
from envs.trading.data.instruments import Instrument
from envs.trading.data.suspects import Place, Suspects, after_doubtful_moves

# Real prices have a few slight findings. They are handled like the rest, but are not reported.
_FEW, _RARE = 5, 0.005  # of the bars
_LONG_HALT = 5  # bars, unless a jump follows
_LISTED = 5


class Audit:
    """Holds an instrument's suspect prices and its halts."""

    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        is_delisted = instrument.listed.stop < len(instrument.rows)
        self._suspects = Suspects(instrument.adjusted, is_delisted=is_delisted)
        self._is_halted = find_halts(instrument.frame[[*PRICES, "volume"]].to_numpy())
        self._halts = list(self._notable_halts())

    def write(self, bars: np.ndarray) -> None:
        """Fills in the columns of the findings, in the instrument's [N, NUM_COLUMNS] bars."""
        suspects, rows = self._suspects, self._instrument.rows
        bars[:, IS_TRADED] = self._instrument.is_open & ~self._is_halted[rows]
        bars[:, LACKS_PATH] = lacks_path(self._instrument.frame[PRICES].to_numpy())[rows]
        # The bounds allow for rounding, since they may be a bar's own open or close.
        bars[:, FLOOR] = suspects.floor[rows] / bars[:, GROWTH] * (1 - 1e-13)
        bars[:, CEILING] = suspects.ceiling[rows] / bars[:, GROWTH] * (1 + 1e-13)
        is_suspect = (suspects.floor > 0) | (suspects.ceiling < np.inf)
        for first, last, _ in (*suspects.spikes, *suspects.jumps, *self._halts):
            is_suspect[first : last + 1] = True
        is_suspect |= after_doubtful_moves(self._instrument.adjusted["close"].to_numpy())
        bars[:, IS_SUSPECT] = is_suspect[rows]

    def findings(self) -> Iterator[str]:
        """Yields a message for each kind of finding."""
        suspects, handled = self._suspects, "Losses at these prices count, and gains do not"
        for finding, places, outcome in (
            (
                "the price leaves its level and comes back, as with bad ticks or mixed units",
                self._if_notable(suspects.spikes),
                handled,
            ),
            (
                "a bar's open, high or low lies far from the closes around it",
                self._if_notable(suspects.wicks),
                handled,
            ),
            (
                "the price jumps and stays, as in a crash, or at a split that the data leaves out",
                suspects.jumps,
                "A backtest finds no edge in these moves",
            ),
            (
                "the price stands still, as in a halt or a stale feed",
                self._halts,
                "Orders wait until trading resumes",
            ),
        ):
            if places:
                yield f"{finding}: {_list_places(places, self._instrument.local_times)}. {outcome}"

    def _if_notable(self, places: list[Place]) -> list[Place]:
        if len(places) > max(_FEW, _RARE * len(self._is_halted)):
            return places
        return list(filter(self._suspects.is_gross, places))

    def _notable_halts(self) -> Iterator[Place]:
        """Yields those that end in a jump, or are long for a market that halts so often."""
        close = self._instrument.frame["close"].to_numpy()
        runs = np.flatnonzero(np.diff(self._is_halted, prepend=0, append=0)).reshape(-1, 2)
        chance = np.clip(len(runs) / (np.count_nonzero(~self._is_halted) + 1), 1e-9, 0.99)
        long = max(_LONG_HALT, 4 * np.log(len(close)) / -np.log(chance))
        for first, stop in runs.tolist():
            after = min(stop, len(close) - 1)
            gap = Place(after, after, np.log(close[after] / close[stop - 1]))
            if stop - first >= long or (abs(gap.move) > 0.02 and self._suspects.is_gross(gap)):
                while first > 1 and close[first - 1] == close[first - 2]:  # it took a few to tell
                    first -= 1
                yield Place(first, stop - 1, 0.0)


def _list_places(places: list[Place], times: pd.DatetimeIndex) -> str:
    named = [_name(place, times) for place in places[:_LISTED]]
    if len(places) > _LISTED:
        named.append(f"and {len(places) - _LISTED:,} more")
    return ", ".join(named)


def _name(place: Place, times: pd.DatetimeIndex) -> str:
    first, last, move = place
    ends = dict.fromkeys(str(times[row]).removesuffix(" 00:00:00") for row in (first, last))
    ratio, count = np.exp(move), last - first + 1
    change = f"{ratio - 1:+.0%}" if 0.4 < ratio < 2.5 else f"times {ratio:.3g}"
    if abs(move) < 0.01:
        change = f"{ratio - 1:+.2%}" if move else f"{count:,} bar{'s' * (count > 1)}"
    return f"{' to '.join(ends)} ({change})"
