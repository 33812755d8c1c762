"""Computes users' own features: a column of the file, a function of the frame, or an indicator."""

import ast
import contextlib
import functools
import hashlib
import inspect
import itertools
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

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


def compute_features(
    frame: pd.DataFrame, features: Any, dates: pd.DatetimeIndex | None = None
) -> pd.DataFrame:
    """Returns [N, F] values under their features' names, NaN during warm-up.

    A function that looks ahead is refused. Functions see `dates`, if given, as the frame's index.
    """
    computed = []
    for name, feature in named(features):
        function = _as_function(name, feature, frame)
        bars = frame if dates is None else _with_dates(name, function, frame, dates)
        computed.append((name, _checked(name, function, bars)))
    return _table(frame, computed)


def recompute_features(frame: pd.DataFrame, features: Any) -> pd.DataFrame:
    """Computes features that have already passed the checks."""
    functions = [(name, _as_function(name, feature, frame)) for name, feature in named(features)]
    return _table(frame, [(name, _evaluate(name, each, frame)) for name, each in functions])


def standardise_by_the_past(table: pd.DataFrame, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values, and the [2, F] means and spreads that scale them from row `stop` on."""
    if table.iloc[:stop].notna().all(axis=1).sum() < 2:  # nothing to go by
        stop = len(table)
    past = table.iloc[:stop].expanding()
    moments = np.stack([past.mean().to_numpy(), past.std().to_numpy()])
    moments = np.nan_to_num(moments[:, np.minimum(np.arange(len(table)), stop - 1)])
    return standardise(table, moments), moments[:, -1]


def standardise(table: pd.DataFrame | np.ndarray, scaling: np.ndarray) -> np.ndarray:
    mean, spread = scaling
    if mean.shape[-1] != table.shape[1]:
        raise ValueError(
            f"the features have {table.shape[1]} columns, and had {mean.shape[-1]} in training"
        )
    scaled = (np.asarray(table) - mean) / np.where(spread > 0, spread, np.inf)
    return np.nan_to_num(scaled.astype(np.float32))


def _table(frame: pd.DataFrame, computed: list[tuple[str, np.ndarray]]) -> pd.DataFrame:
    columns = np.hstack([np.zeros((len(frame), 0)), *(values for _, values in computed)])
    names = [name for name, values in computed for _ in values.T]
    return pd.DataFrame(columns, columns=names).ffill()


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


def _checked(name: str, function: Callable[..., Any], frame: pd.DataFrame) -> np.ndarray:
    values = _evaluate(name, function, frame)
    if np.isnan(values).all(axis=0).any():
        raise ValueError(f"feature {name} has no values")
    if _depends_on_later_bars(name, function, frame, values):
        raise ValueError(f"feature {name} looks ahead: its value at a bar comes from later bars")
    return values


def _as_function(name: str, feature: Any, frame: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    if isinstance(feature, str) and feature in frame:
        return lambda bars: bars[feature]
    from envs.trading.data import cerebro  # slow to import, and needed only here

    feature = import_named(feature)
    if indicator := cerebro.as_indicator(feature):
        return functools.partial(cerebro.run_indicator, indicator)
    if not callable(feature):
        raise ValueError(
            f"feature {name} is not a function, an indicator, or one of the columns {list(frame)}"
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
