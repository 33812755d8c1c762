"""Computes an instrument's features: built-in ones, columns, functions and indicators."""

import ast
import contextlib
import functools
import hashlib
import inspect
import itertools
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from envs.trading.data.bar_sizes import has_daily_bars
from envs.trading.data.instruments import Instrument
from envs.trading.data.named_features import NAMES, NamedFeature, find_named
from envs.trading.settings import import_named

_CUTS = 8
_CHECKED_BARS = 2000  # indicators are slow, and each cut computes them anew
_FUTURE = 100  # bars changed after a cut


def named(features: Any) -> list[tuple[str, Any]]:
    if isinstance(features, Mapping):
        return list(features.items())
    listed = features if isinstance(features, list | tuple) else [features]
    return [(_name_of(feature), feature) for feature in listed]


def source_digests(functions: Any) -> dict[str, str]:
    """Hashes the functions whose source can be found, since a notebook may redefine them."""
    digests = {}
    for name, function in named(functions):
        with contextlib.suppress(OSError, TypeError, SyntaxError):
            code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
            if function.__name__ != "<lambda>":  # whose source is its whole line
                digests[name] = hashlib.sha256(code.encode()).hexdigest()[:16]
    return digests


class Features(NamedTuple):
    """Holds one instrument's features, in columns under their names. They are NaN in warm-up."""

    table: pd.DataFrame
    is_own: np.ndarray  # [F] the user's values, which may look ahead and may have any scale
    is_ranked: np.ndarray  # [F] among the instruments, once they are aligned

    @property
    def needs_scaling(self) -> np.ndarray:
        return self.is_own & ~self.is_ranked


def dates_of(instrument: Instrument) -> pd.DatetimeIndex | None:
    """Returns the local times of daily bars, if UTC puts them on other days, as it does Tokyo's."""
    local, times = instrument.local_times, instrument.frame.index
    are_other = has_daily_bars(times.to_numpy()) and not local.normalize().equals(times.normalize())
    return local if are_other else None


def compute_features(
    frame: pd.DataFrame, features: Any, dates: pd.DatetimeIndex | None = None, *, check: bool
) -> Features:
    """Computes the features of each bar. Functions see `dates`, if given, as the frame's index.

    With `check`, a user's function that looks ahead is refused.
    """
    columns, names, kinds = [np.zeros((len(frame), 0))], [], []
    for name, feature in named(features):
        built_in = _find_built_in(feature, frame)
        function = built_in.compute if built_in else _as_function(name, feature, frame)
        bars = frame if dates is None else _with_dates(name, function, frame, dates)
        values = (checked_values if check and not built_in else _evaluate)(name, function, bars)
        columns.append(values)
        names += [name] * values.shape[1]
        kind = (bool(built_in.column), built_in.is_ranked) if built_in else (True, False)
        kinds += [kind] * values.shape[1]
    table = pd.DataFrame(np.hstack(columns), columns=names).ffill()
    return Features(table, *np.array(kinds, bool).reshape(-1, 2).T)


def checked_values(name: str, function: Callable[..., Any], bars: pd.DataFrame) -> np.ndarray:
    """Returns a function's [N, F] values, and refuses one that looks ahead."""
    values = _evaluate(name, function, bars)
    has_values = not np.isnan(values).all(axis=0).any()
    if has_values and _depends_on_later_bars(name, function, bars, values):
        raise ValueError(f"feature {name} looks ahead: its value at a bar comes from later bars")
    return values


def columns_used(features: Any, columns: Collection[str]) -> set[str]:
    """Returns those of the `columns` that the features name."""
    texts = {feature for _, feature in named(features) if isinstance(feature, str)}
    return {column for column in columns if texts & {column, f"ranks_{column}"}}


def columns_read(
    frame: pd.DataFrame, features: Any, dates: pd.DatetimeIndex | None, among: Iterable[str]
) -> list[str]:
    """Returns those of some columns without which the features fail, or have other values."""

    def compute(bars: pd.DataFrame) -> pd.DataFrame | None:
        with contextlib.suppress(ValueError):
            return compute_features(bars, features, dates, check=False).table
        return None

    whole = compute_features(frame, features, dates, check=False).table
    return [column for column in among if not whole.equals(compute(frame.drop(columns=column)))]


def _find_built_in(feature: Any, frame: pd.DataFrame) -> NamedFeature | None:
    is_name = isinstance(feature, str) and feature not in frame  # a column keeps its own name
    return find_named(feature, frame.columns) if is_name else None


def _name_of(feature: Any) -> str:
    return getattr(getattr(feature, "func", feature), "__name__", str(feature))


def _with_dates(
    name: str, function: Callable[..., Any], frame: pd.DataFrame, dates: pd.DatetimeIndex
) -> pd.DataFrame:
    """Puts the dates on the frame, unless the feature looks its values up by the frame's times."""

    def count_values(bars: pd.DataFrame) -> int:
        with contextlib.suppress(ValueError):
            return int(np.count_nonzero(~np.isnan(_evaluate(name, function, bars))))
        return 0

    return max(frame.set_axis(dates), frame, key=count_values)


def _as_function(name: str, feature: Any, frame: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    if isinstance(feature, str) and feature in frame:
        return lambda bars: bars[feature]
    from envs.trading.data import cerebro  # slow to import, and needed only here

    feature = import_named(feature)
    if indicator := cerebro.as_indicator(feature):
        return functools.partial(cerebro.run_indicator, indicator)
    if not callable(feature):
        raise ValueError(
            f"feature {name} is not a function, an indicator, or one of the columns {list(frame)}. "
            f"The built-in features are {', '.join(NAMES)}"
        )
    return feature


def _evaluate(name: str, function: Callable[..., Any], frame: pd.DataFrame) -> np.ndarray:
    try:
        result = function(frame.copy(deep=False))
        if isinstance(result, pd.Series | pd.DataFrame) and result.index.isin(frame.index).all():
            result = result.reindex(frame.index)  # it may have dropped its warm-up
        values = np.array(result, float)
    except Exception as error:
        raise ValueError(f"feature {name} failed: {type(error).__name__}: {error}") from error
    if values.ndim not in (1, 2) or len(values) != len(frame):
        raise ValueError(f"feature {name} has shape {values.shape}, for {len(frame)} bars")
    return np.where(np.isfinite(values), values, np.nan).reshape(len(frame), -1)


def _depends_on_later_bars(
    name: str, function: Callable[..., Any], frame: pd.DataFrame, values: np.ndarray
) -> bool:
    """Returns whether the feature's values change when later bars are cut off or altered."""
    known = np.flatnonzero(~np.isnan(values).any(axis=1))
    first = int(known[0]) + 1 if len(known) else 1
    last = min(len(frame) - 1, first + _CHECKED_BARS)
    # Irregular, so that they do not all fall on the last bar of a day or a week.
    cuts = {first, last, *np.random.default_rng(0).integers(first, max(first, last) + 1, _CUTS)}
    holes = np.flatnonzero(frame.isna().any(axis=1).to_numpy()[first:])
    cuts |= set(first + 1 + holes[:1])  # where a backward fill would show
    if len(known):  # each just after a value, where a function that gives few would show
        cuts = {int(known[known.searchsorted(cut) - 1]) + 1 for cut in cuts}
    cuts = {cut for cut in cuts if 0 < cut < len(frame)}
    trials = [(cut, frame.iloc[:cut]) for cut in sorted(cuts)]
    # A rare event seldom falls on a cut, so make one happen there.
    for cut, factor in itertools.product(sorted(cuts)[-2:], (0.1, 10)):
        trials.append(
            (cut, pd.concat([frame.iloc[:cut], factor * frame.iloc[cut : cut + _FUTURE]]))
        )

    tolerance, compared = 1e-9 * np.nanmax(np.abs(values), axis=0), False
    for cut, bars in trials:
        try:
            early = _evaluate(name, function, bars)[:cut]
        except ValueError:
            continue  # it needs more history than this
        if early.shape != values[:cut].shape:
            return True
        if not np.isclose(early, values[:cut], rtol=1e-7, atol=tolerance, equal_nan=True).all():
            return True
        compared |= len(bars) < len(frame)
    if trials and not compared:
        raise ValueError(
            f"feature {name} fails on any shorter data, so it cannot be checked for looking ahead. "
            "Compute it from the frame that it is given, or make it a column"
        )
    return False
