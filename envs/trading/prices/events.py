"""Stage 5: finds the dividends and splits that an instrument's prices leave out.

A source states them by an adjusted close, by columns of events, or by both. The adjusted close is
believed first. A listed event counts only if the prices do not include it already, which their
moves on its date show. Moves and events are logs of ratios, and evidence is the log of a likelihood
ratio, which is positive if the price drops by the event.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from envs.tables.table import mostly
from envs.trading.prices.instruments import Rows, is_running_product
from envs.trading.prices.notation.headings import PRICE_ROLES, plain
from envs.trading.prices.notation.vendors import ADJUSTED_BY_HABIT
from envs.trading.prices.options import Options

SPLIT_SIZE = np.log(1.2)  # a dividend moves the price by less, as a rule
_CLEAR_SPLIT = np.log(1.4)  # a smaller one can hide in a day's move
_PRESUMPTION = 5.5  # the evidence that it takes to overrule the headings: odds of 250 to 1
_LEAST_EVIDENCE = -2.5  # of one dividend, so that it takes three to overrule the headings
_TAILS = 6  # the degrees of freedom of the Student distribution that moves are taken to have
_OUTLIER = 8  # usual moves
_MOST_YIELD = 0.12  # a year, of dividends that fall on every bar
_ADVICE = 'Correct the data, or pass adjusted_for="all" to book no events'


class Events(NamedTuple):
    """Holds what happens to a holding before each bar's open."""

    dividend: np.ndarray  # cash for each share, after the split
    split: np.ndarray  # new shares for each old one, with those that reinvested dividends buy
    growth: np.ndarray  # a price times this has the events so far put back

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.zeros(count), np.ones(count), np.ones(count))

    def adjust(self, bars: pd.DataFrame) -> pd.DataFrame:
        """Adjusts the bars forwards, so that none depends on a later event."""
        bars = bars if "unadjusted_close" in bars else bars.assign(unadjusted_close=bars["close"])
        if (self.growth == 1).all():
            return bars
        prices = {name: bars[name] * self.growth for name in PRICE_ROLES}
        return bars.assign(**prices, volume=bars["volume"] / self.split.cumprod())


def find_events(rows: Rows, options: Options) -> Events:
    """Returns the events. Dividends are reinvested, unless `dividend_column` names them."""
    if options.adjusted_for == "all" or options.returns or not are_stated(rows, options):
        return Events.none(len(rows.bars))
    history = _History(rows, options.event_columns(rows.bars.columns))
    stated = history.stated_steps()
    split = history.splits_left_out(stated, options)
    dividend = history.listed("dividend") * (np.arange(len(split)) > 0)
    before = np.append(np.inf, rows.bars["close"].iloc[:-1]) / np.exp(split)
    drop = -np.log1p(-(dividend / before).clip(max=0.999))

    are_explained = 2 * (stated - split)[(drop > 0) & (stated != 0)].sum() > drop.sum()
    if not (are_explained or options.adjusted_for or history.leaves_out(drop, split, stated)):
        if options.dividend_column and drop.any() and not options.adjust:
            rows.origin.warn(
                f"the prices include the dividends in {options.dividend_column}, which are not "
                'paid again. If they do not, pass adjusted_for="splits" or "nothing"'
            )
        dividend, drop = np.zeros((2, len(drop)))
    if options.dividend_column or not are_explained:
        history.refuse(dividend >= before, "the dividend is no less than the price")
    if not (are_explained or options.adjusted_for):
        history.check_dividends(drop, split, is_named=bool(options.dividend_column))

    if options.dividend_column and dividend.any():  # so the adjusted close adds only its splits
        rest = stated - drop * (are_explained & (stated != 0))
        split = np.where((split == 0) & ((np.abs(rest) > SPLIT_SIZE) | ~are_explained), rest, split)
    else:
        split = np.where(stated != 0, stated, split) + drop * ~are_explained
        dividend, drop = np.zeros((2, len(drop)))
    shares = np.exp(split)
    shares = np.where(shares > 1, shares.round(13), shares)  # a split of 3 leaves whole shares
    return Events(dividend, shares, np.cumprod(shares * np.exp(drop)))


def are_stated(rows: Rows, options: Options) -> bool:
    """Returns whether the source has an adjusted close, or a column of events."""
    return rows.adjusted is not None or bool(options.event_columns(rows.bars.columns))


def adjustment(rows: Rows) -> np.ndarray:
    """Returns the adjusted close over the close, with its gaps filled, or ones if there is none."""
    factor = (np.nan if rows.adjusted is None else rows.adjusted) / rows.bars["close"]
    return factor.where(np.isfinite(factor) & (factor > 0)).ffill().bfill().fillna(1).to_numpy()


def has_long_bars(bars: pd.DataFrame) -> bool:
    """Returns whether the bars are of several days, so that an event may lie within one."""
    return len(bars) > 1 and np.median(np.diff(bars.index.to_numpy())) > np.timedelta64(4, "D")


def warn_of_splits(rows: Rows) -> None:
    """Points out the splits in prices that are handed back as their source has them."""
    if rows.adjusted is None:
        return
    moves, steps = np.diff(np.log([rows.bars["close"], adjustment(rows)]))
    is_split = (np.abs(steps) > SPLIT_SIZE) & (np.abs(moves + steps) < np.abs(moves))
    if len(times := rows.bars.index[1:][is_split]):
        rows.origin.warn(
            f"the close jumps at {times[0]} but the adjusted close does not, as at a stock split "
            f"({len(times)} in all). Trading-v0 books that, and adjust=True removes it"
        )


class _History:
    """Holds an instrument's moves, and judges its events by them."""

    def __init__(self, rows: Rows, columns: dict[str, str]) -> None:
        self._rows, self._columns = rows, columns
        self._closes = rows.bars["close"].to_numpy()
        before = np.append(self._closes[0], self._closes[:-1])
        self._moves = np.log(self._closes / before)
        self._gaps = np.log(rows.bars["open"].to_numpy() / before)

    def refuse(self, is_wrong: np.ndarray, reason: str, advice: str = _ADVICE) -> None:
        if is_wrong.any():
            time = str(self._rows.local_times[is_wrong.argmax()]).removesuffix(" 00:00:00")
            raise self._rows.origin.error(f"at {time}, {reason}. {advice}")

    def listed(self, role: str) -> np.ndarray:
        """Returns the column of dividends or of splits, with 0 for none."""
        if role not in self._columns:
            return np.zeros(len(self._closes))
        values = self._rows.bars[self._columns[role]].fillna(0).to_numpy()
        self.refuse((values < 0) | np.isinf(values), f"the {role} is negative or infinite")
        return values

    def stated_steps(self) -> np.ndarray:
        """Returns each change of the adjustment that is more than the prices' rounding."""
        steps = np.zeros(len(self._closes))
        if (adjusted := self._rows.adjusted) is None:
            return steps
        factor, known = adjustment(self._rows), adjusted[np.isfinite(adjusted)]
        unit = next((10.0**-n for n in range(2, 7) if _is_rounded(known, n).all()), 0)
        noise, level = 5e-6 + unit / self._closes * (1 + 1 / factor), factor[0]
        for row in (np.flatnonzero(np.diff(factor)) + 1).tolist():
            if abs(factor[row] / level - 1) > noise[row]:
                steps[row], level = np.log(factor[row] / level), factor[row]
        is_wrong = self._is_far(self._moves + steps) & ~self._is_far(self._moves)
        self.refuse(
            is_wrong & (np.abs(steps) > _CLEAR_SPLIT),
            "the adjusted close jumps and the close does not",
        )
        return steps

    def splits_left_out(self, stated: np.ndarray, options: Options) -> np.ndarray:
        """Returns the listed splits that the prices follow, and refuses any they contradict."""
        listed = self._listed_splits()
        if options.adjusted_for == "splits" or not listed.any():
            return np.zeros(len(listed))
        is_stated, is_clear = (
            np.abs(stated - listed) < np.abs(stated),
            np.abs(listed) > _CLEAR_SPLIT,
        )
        evidence = self._evidence(self._moves, listed)
        is_raw = mostly(evidence[is_clear] > 0) if is_clear.any() else self._seems_raw("split")
        evidence += ~is_clear * (_PRESUMPTION if is_raw else -_PRESUMPTION)
        split = listed * (is_stated | (evidence > 0) | (options.adjusted_for == "nothing"))

        is_doubted = (np.abs(listed) > np.log(1.1)) & ~is_stated
        left = self._moves + np.where(stated != 0, stated, split)
        self.refuse(
            is_doubted & self._is_far(left, np.minimum(0.6 * np.abs(listed), np.log(1.3))),
            "the price does not follow the split, which should be new shares for each old one",
        )
        for row in np.flatnonzero(is_doubted & is_clear & (split == 0)):
            near = left[max(0, row - 5) : row + 6]
            if (self._is_far(near) & (np.abs(near + listed[row]) < np.abs(near) / 3)).any():
                self.refuse(np.arange(len(left)) == row, "the split is listed on the wrong day")
        return split

    def leaves_out(self, drop: np.ndarray, split: np.ndarray, stated: np.ndarray) -> bool:
        """Returns whether the prices drop by the listed dividends."""
        if not drop.any():
            return False
        # Quoted prices are whole cents, and adjusted ones are so only since the last dividend.
        is_quoted, last = _is_rounded(self._closes, 2), np.flatnonzero(drop)[-1]
        if (
            3 < last < len(drop) - 3
            and is_quoted[last:].all()
            and not is_quoted[last - 4 : last].any()
        ):
            return False
        # The move to the open holds less news, unless bars are long or open at the close before.
        is_sharper = np.median(np.abs(self._gaps)) > 0 and not has_long_bars(self._rows.bars)
        evidence = self._evidence((self._gaps if is_sharper else self._moves) + split, drop)
        if np.abs([split, stated]).max() > SPLIT_SIZE:  # prices that show splits are raw
            presumed = _PRESUMPTION
        elif self._seems_raw("dividend"):  # unless a split shows that they were adjusted somehow
            presumed = _PRESUMPTION * (np.abs(self._listed_splits()).max() < SPLIT_SIZE)
        else:  # Yahoo's are adjusted, unless they are whole cents
            presumed = -_PRESUMPTION * (self._rows.adjusted is not None or not is_quoted.all())
        return bool(presumed + evidence.clip(_LEAST_EVIDENCE).sum() > 0)

    def check_dividends(self, drop: np.ndarray, split: np.ndarray, *, is_named: bool) -> None:
        self.refuse(
            (drop > 0.1) & self._is_far(self._moves + split + drop, np.maximum(0.1, 0.6 * drop)),
            "the price does not fall by the dividend, which should be in the price's own unit",
        )
        is_paid, times = drop > 0, self._rows.bars.index
        is_steady = is_paid.sum() > 3 and mostly(is_paid[:-1][is_paid[1:]]) and not is_named
        self.refuse(
            is_paid & (is_steady and drop.sum() > _MOST_YIELD * (times[-1] - times[0]).days / 365),
            "dividends begin to fall on bar after bar, as a yearly rate would",
            'If each is paid, name them as dividend_column, and if not, pass adjusted_for="all"',
        )

    def _listed_splits(self) -> np.ndarray:
        """Reads ratios on their dates, or the running product that some vendors give."""
        ratios = self.listed("split")
        logs = np.log(np.where(ratios > 0, ratios, 1))
        if not is_running_product(ratios):
            return np.append(0, logs[1:])
        changes = np.diff(logs, prepend=logs[0])
        return -changes if changes @ self._moves > 0 else changes

    def _seems_raw(self, role: str) -> bool:
        """Presumes that prices leave events out, unless an adjusted close or a vendor's do not."""
        headings = set(map(plain, self._rows.bars.columns))
        return self._rows.adjusted is None and not headings >= set(ADJUSTED_BY_HABIT[role].split())

    def _evidence(self, moves: np.ndarray, drop: np.ndarray) -> np.ndarray:
        others = moves[drop == 0] if (drop == 0).mean() > 0.5 else moves + drop / 2
        days = self._rows.local_times.to_numpy("M8[D]")
        waits = np.busday_count(np.append(days[0], days[:-1]), days)
        missed = (waits / max(1, np.median(waits)) - 1).clip(0)  # bars, whose news adds to a move
        variance = _TAILS * (_usual(others) ** 2 + missed * _usual(self._moves) ** 2)
        return (_TAILS + 1) / 2 * np.log((variance + moves**2) / (variance + (moves + drop) ** 2))

    def _is_far(self, moves: np.ndarray, least: float | np.ndarray = _CLEAR_SPLIT) -> np.ndarray:
        return np.abs(moves) > np.maximum(least, _OUTLIER * _usual(self._moves))


def _usual(moves: np.ndarray) -> float:
    """Returns the moves' standard deviation, were it not for a few splits or crashes."""
    sizes = np.sort(np.abs(moves))
    return max(1e-4, 1.5 * sizes[: int(0.95 * len(sizes))].sum() / len(sizes))


def _is_rounded(prices: np.ndarray, decimals: int) -> np.ndarray:
    error = np.minimum(1e-7 * np.abs(prices), 0.01 * 10.0**-decimals)  # as single precision leaves
    return np.abs(prices - prices.round(decimals)) <= error
