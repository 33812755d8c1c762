"""Recognises a feature that predicts later returns better than any honest one could.

A column cannot be recomputed from fewer bars, so this test is statistical. It compares ranks, which
no scale, sign or monotone transform changes. It also asks whether the feature knows the *surprise*
in later returns, the part that earlier returns do not predict, since an honest indicator may well
know the rest.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from envs.trading.data.instruments import Instrument

_FEWEST_BARS = 30
_FEWEST_CHANGES = 8  # fewer can match anything
_STRETCH = 2500  # bars examined together
_MOST_STRETCHES = 4
_LONGEST_HORIZON = 260
_LOOKBACKS = (1, 2, 3, 4, 5, 8, 13, 21, 34, 55, 89)
_COPIED_HORIZONS = (*range(1, 11), 15, 20, 24, 30, 60)

# Rank correlations. An honest signal that persists predicts many bars better than it does one.
_SUSPECT_FOR_ONE_BAR = 0.25
_HONEST = 0.3
_IMPLAUSIBLE_FOR_ONE_BAR = 0.6
_IMPLAUSIBLE = 0.85
_IMPLAUSIBLE_FOR_ANOTHER = 0.8  # instrument, since a market that closes later really leads others


class _Window(NamedTuple):
    """Holds a range of later bars, counted from a feature's own."""

    first: int
    last: int

    def __str__(self) -> str:
        if self.first == 1:
            return "the next bar" if self.last == 1 else f"the next {self.last} bars"
        if self.first == self.last:
            return f"the bar {self.first} ahead"
        return f"the bars {self.first} to {self.last} ahead"


class Evidence(NamedTuple):
    """Holds a reason to think that a column comes from later bars."""

    is_conclusive: bool
    strength: float
    text: str


def find_leaks(
    table: pd.DataFrame, name: str, instruments: Mapping[str, Instrument], span: range
) -> Iterator[tuple[str, Evidence]]:
    """Yields each suspect feature of the named instrument, with the strongest evidence.

    A short `span` of the market's bars, such as a test split, is also examined by itself.
    """
    if table.empty:
        return
    frame, others = instruments[name].frame, _next_returns_of_others(name, instruments)
    rows = instruments[name].rows[span.start : span.stop]
    parts = [slice(0, None)]
    if 0 < len(rows) < len(instruments[name].rows) / 2:
        parts.append(slice(rows[0], rows[-1] + 1))
    for feature, column in table.items():
        values = column.to_numpy()
        found = [*_find_copies(frame, values), *_find_others_returns(others, values)]
        found += _find_longer_bars(frame, values)
        for part in parts:
            for stretch in _stretches(values[part]):
                found += _examine(frame.iloc[part].iloc[stretch], values[part][stretch])
        if found:
            yield str(feature), max(found)


def foresight(table: pd.DataFrame, frame: pd.DataFrame) -> np.ndarray:
    """Returns each column's rank correlation with the next return, in standard errors."""
    ranks, later = table[:-1].rank().to_numpy(), _ranks(np.diff(np.log(frame["close"].to_numpy())))
    counts = np.count_nonzero(~np.isnan(ranks), axis=0)
    ranks = np.nan_to_num(ranks - (counts + 1) / 2) / counts.clip(1)
    return 12 * np.abs((later / (len(later) + 1) - 0.5) @ ranks) / np.sqrt(counts.clip(1))


def _stretches(values: np.ndarray) -> list[slice]:
    """Returns ranges spread over the rows in which the values vary. Long data costs no more."""
    changes = np.flatnonzero(np.abs(np.diff(values)) > 0)
    if len(changes) < _FEWEST_CHANGES:
        return []
    first, stop = changes[0], changes[-1] + 2
    if stop - first < _FEWEST_BARS:
        return []
    count = min(_MOST_STRETCHES, -((first - stop) // _STRETCH))
    starts = np.linspace(first, max(first, stop - _STRETCH), count).astype(int)
    return [slice(start, min(start + _STRETCH, stop)) for start in starts]


def _examine(frame: pd.DataFrame, values: np.ndarray) -> Iterator[Evidence]:
    opens, closes = (np.log(frame[name].to_numpy()) for name in ("open", "close"))
    between_closes = _clip_outliers(np.diff(closes, prepend=closes[0]))
    within_bars = _clip_outliers(closes - opens)
    past = _past_returns(between_closes)
    kinds = [between_closes]
    if not np.allclose(within_bars[1:], between_closes[1:]):
        kinds.append(within_bars)
    # A later price, or a return over many bars, shows best in how the feature changes.
    signals = [_ranks(values), _ranks(np.diff(values, prepend=values[0]))]
    relative = values / frame["close"].to_numpy()
    if abs(np.median(relative) - 1) < 0.2:  # a price, which says most beside the close
        signals.append(_ranks(relative.round(9)))
    for returns in kinds:
        surprises = _unexplained(returns, past)
        if not _is_random(surprises, returns):
            continue
        for ranks in signals:
            if np.count_nonzero(np.diff(ranks)) < _FEWEST_CHANGES:
                continue
            news = _unexplained(ranks, past)
            for window in {_best_window(ranks, returns), _best_window(news, surprises)}:
                yield from _weigh(ranks, news, returns, surprises, window)


def _weigh(
    ranks: np.ndarray, news: np.ndarray, returns: np.ndarray, surprises: np.ndarray, window: _Window
) -> Iterator[Evidence]:
    """Yields evidence if the rank correlation is both too strong and beyond chance.

    `news` is the part of the feature's ranks that earlier returns do not explain.
    """
    later, later_surprise = (_ranks(_sum_ahead(each, window)) for each in (returns, surprises))
    ranks, news = ranks[: len(later)], news[: len(later)]
    # Ties, as in a sign or a rounded value, lower the correlation that a perfect order reaches.
    ceiling = _correlation(np.sort(ranks), np.arange(len(ranks)))
    with_surprise = abs(_correlation(news, later_surprise))
    if not ceiling or with_surprise < _SUSPECT_FOR_ONE_BAR:
        return
    # Bartlett's formula: overlapping returns and a slow feature leave few independent samples.
    lags = slice(1, window.last - window.first + 1)
    overlap = _autocorrelation(news)[lags] @ _autocorrelation(later_surprise)[lags]
    error = np.sqrt((1 + 2 * max(overlap, 0)) / len(later))

    correlation = max(abs(_correlation(ranks, later)), with_surprise)
    strength, is_one_bar = min(correlation / ceiling, 0.999), window.first == window.last
    is_strong = (strength > _IMPLAUSIBLE and with_surprise / ceiling > 0.5) or (
        is_one_bar and with_surprise > _IMPLAUSIBLE_FOR_ONE_BAR
    )
    excess = np.arctanh(strength) - np.arctanh(_HONEST)  # Fisher's z
    is_conclusive = is_strong and excess * ceiling > 5 * error and with_surprise > 3.2 * error
    is_suspect = (is_one_bar or with_surprise > 0.5) and with_surprise > 0.1 + 5 * error
    if is_conclusive or is_suspect:
        yield Evidence(bool(is_conclusive), correlation, _predicts(str(window), correlation))


def _predicts(bars: str, correlation: float) -> str:
    measure = f"a rank correlation of {correlation:.2f}"
    return f"it predicts the return of {bars} implausibly well ({measure})"


def _next_returns_of_others(name: str, instruments: Mapping[str, Instrument]) -> pd.DataFrame:
    """Ranks the others' next returns, at the latest rows of the named instrument."""
    own = instruments[name]
    steps = np.flatnonzero(own.is_open[:-1])[-_STRETCH:]
    returns = {}
    for other_name, other in instruments.items():
        if other is not own:
            close, rows = other.frame["close"].to_numpy(), other.rows[steps]
            returns[other_name] = close[(rows + 1).clip(max=len(close) - 1)] / close[rows]
    return pd.DataFrame(returns, own.rows[steps]).rank()


def _find_others_returns(others: pd.DataFrame, values: np.ndarray) -> Iterator[Evidence]:
    others = others[~np.isnan(values[others.index])]
    if len(others) >= 2 * _FEWEST_BARS:
        ranks = _ranks(values[others.index])
        for name, later in others.items():
            correlation = abs(_correlation(ranks, later.to_numpy()))
            if correlation > _IMPLAUSIBLE_FOR_ANOTHER and _is_noise(later.to_numpy()):
                yield Evidence(True, correlation, _predicts(f"{name}'s next bar", correlation))


def _best_window(signal: np.ndarray, returns: np.ndarray) -> _Window:
    """Returns the later bars whose total return goes most closely with the signal."""
    horizon = min(_LONGEST_HORIZON, len(returns) // 5)
    totals = np.append(0, _covariances(signal, returns)[1 : horizon + 1].cumsum())
    # The variance of a total over 1, 2, ... bars, relative to that of one bar.
    variances = (2 * _autocorrelation(returns)[:horizon].cumsum() - 1).cumsum().clip(1e-9)
    before, last = np.triu_indices(horizon + 1, 1)
    best = np.argmax((totals[last] - totals[before]) ** 2 / variances[last - before - 1])
    return _Window(int(before[best]) + 1, int(last[best]))


def _is_random(surprises: np.ndarray, returns: np.ndarray) -> bool:
    """Returns False for made-up prices, such as a wave, whose whole future their past gives."""
    if surprises.std() <= 0.01 * returns.std() + 1e-12:
        return False
    return _is_noise(surprises)


def _is_noise(values: np.ndarray) -> bool:
    return bool(_autocorrelation(values)[1:].max() < 0.5)


def _past_returns(returns: np.ndarray) -> np.ndarray:
    """Returns an orthonormal basis of a constant and of the returns over each lookback."""
    prices, rows = np.append(0, returns.cumsum()), np.arange(len(returns))
    lookbacks = [bars for bars in _LOOKBACKS if bars <= len(returns) // 15]
    columns = [prices[rows] - prices[(rows - bars).clip(0)] for bars in lookbacks]
    return np.linalg.qr(np.column_stack([np.ones(len(returns)), *columns]))[0]


def _unexplained(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return values - basis @ (values @ basis)


def _sum_ahead(returns: np.ndarray, window: _Window) -> np.ndarray:
    totals = returns.cumsum()
    return totals[window.last :] - totals[window.first - 1 : window.first - 1 - window.last]


def _clip_outliers(returns: np.ndarray) -> np.ndarray:
    limit = 3 * np.quantile(np.abs(returns), 0.95)
    return returns.clip(-limit, limit) if limit else returns


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0


def _covariances(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Returns the sum of the centred `earlier[t] * later[t + lag]` for each lag from 0."""
    size = 2 ** (2 * len(earlier)).bit_length()
    first, second = (np.fft.rfft(each - each.mean(), size) for each in (earlier, later))
    return np.fft.irfft(first.conj() * second)[: len(earlier)]


def _autocorrelation(values: np.ndarray) -> np.ndarray:
    covariances = _covariances(values, values)
    return covariances / (covariances[0] or 1)


def _find_copies(frame: pd.DataFrame, values: np.ndarray) -> Iterator[Evidence]:
    """Finds an exact copy of a later price, which shows even where the prices are predictable."""
    close, values = frame["close"].to_numpy()[:_STRETCH], values[:_STRETCH]
    for horizon in _COPIED_HORIZONS:
        now, later = close[:-horizon], close[horizon:]
        moved = ~np.isclose(later, now, rtol=1e-5, atol=0)
        for label in (later, later - now, later / now - 1, np.log(later / now)):
            expected = label[moved]
            if len(expected) >= _FEWEST_BARS and np.ptp(expected) > 1e-9:
                matches = np.isclose(values[:-horizon][moved], expected, rtol=1e-6, atol=1e-9)
                if matches.mean() > 0.99:
                    ahead = _Window(horizon, horizon)
                    yield Evidence(
                        True, 1.0, f"it equals the close of {ahead}, or the change to it"
                    )


def _find_longer_bars(frame: pd.DataFrame, values: np.ndarray) -> Iterator[Evidence]:
    """Finds a longer bar's price that is repeated on the bars within it, as a week's close is."""
    firsts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    lasts = np.append(firsts[1:], len(values)) - 1
    is_run = lasts > firsts
    if np.count_nonzero(is_run) < _FEWEST_CHANGES:
        return
    high, low, close = (frame[name].to_numpy() for name in ("high", "low", "close"))
    for name, own, of_run in (
        ("close", close, close[lasts]),
        ("high", high, np.maximum.reduceat(high, firsts)),
        ("low", low, np.minimum.reduceat(low, firsts)),
    ):
        at_end, at_start = (
            np.isclose(values[firsts], prices, rtol=1e-6)[is_run]
            for prices in (of_run, own[firsts])
        )
        if at_end.mean() > 0.9 and np.count_nonzero(at_end & ~at_start) > max(
            _FEWEST_CHANGES, len(at_end) / 4
        ):
            yield Evidence(True, 1.0, f"it is the {name} of a longer bar that has not yet ended")
