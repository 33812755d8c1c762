"""Sets a backtest's returns against a benchmark's, and against those of known factors."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from envs.trading.backtest import breakdown
from envs.trading.backtest.verdict import LEVEL, Trials
from envs.trading.data.bar_sizes import bar_size
from envs.trading.data.columns import IS_LISTED, YEARS
from envs.trading.data.market import Market
from envs.trading.data.sources import LONE, read_sources
from envs.trading.env import performance
from envs.trading.env.record import Record
from envs.trading.prices.joins import read_numbers
from envs.trading.prices.options import Options

_RISK_FREE = ("rf", "riskfree", "risk_free", "risk-free")
_SHORTEST_DAYS = {"Y": 360, "Q": 85, "M": 27, "W": 6, "D": 0.9}  # of each of pandas' periods
_PERCENT_VOLATILITY = 1.5  # for a year. Returns with more are in percent
_PRICE_NAMES = {"close", "adj close", "price", "last"}
_LEAST_COVER = 0.9  # of the test, below which there is a warning
_YEAR = pd.Timedelta(days=365.25)
_Z = NormalDist().inv_cdf(1 - LEVEL)
_FEWEST_PERIODS = 3  # beyond the number of coefficients


class Regression(NamedTuple):
    """Holds a least-squares fit, whose first coefficient is the intercept."""

    coefficients: np.ndarray
    errors: np.ndarray
    r_squared: float


def regress(returns: np.ndarray, factors: np.ndarray) -> Regression | None:
    """Fits [T] returns to [T, F] factors, with the standard errors of Newey and West (1987)."""
    design = np.column_stack([np.ones(len(returns)), factors])
    count, width = design.shape
    if count < width + _FEWEST_PERIODS or np.linalg.matrix_rank(design) < width:
        return None
    inverse = np.linalg.pinv(design)
    residuals = returns - design @ (coefficients := inverse @ returns)
    influences, lags = inverse * residuals, int(4 * (count / 100) ** (2 / 9))
    variances = (influences**2).sum(axis=1)
    for lag in range(1, min(lags + 1, count)):
        overlap = (influences[:, lag:] * influences[:, :-lag]).sum(axis=1)
        variances += 2 * (1 - lag / (lags + 1)) * overlap
    errors = np.sqrt(variances.clip(0) * count / (count - width))
    return Regression(coefficients, errors, float(1 - residuals.var() / (returns.var() or np.inf)))


def read_levels(given: Any, market: Market) -> pd.DataFrame:
    """Returns the growth of each series in a table of returns or of prices, by time.

    `given` is an instrument's name, a source, or a mapping of a "source" and the reader's options.
    """
    if isinstance(given, str) and given in market.instruments:
        held = market.instruments[given]
        closes = pd.DataFrame({given: held.adjusted["close"].to_numpy()[held.rows]}, market.times)
        return closes.iloc[held.listed.start : held.listed.stop]
    options = dict(given) if isinstance(given, Mapping) and "source" in given else {"source": given}
    source = options.pop("source")
    if "returns" not in options and not isinstance(source, Mapping):
        with contextlib.suppress(ValueError, TypeError):  # the reader of prices says what is wrong
            table = read_numbers(source, Options(**options))
            has_prices = _PRICE_NAMES & {str(name).casefold() for name in table}
            if (table < 0).mean().max() > 0.1 and not has_prices:
                years = max((table.index[-1] - table.index[0]) / _YEAR, 1e-9)
                volatility = table.std().max() * math.sqrt(len(table) / years)
                unit = 100 if volatility > _PERCENT_VOLATILITY else 1
                return _on_the_bars_clock((1 + table / unit).cumprod())
    each = {}
    for name, own in read_sources(source, options, None).items():
        is_daily = bar_size(own.bars.index.to_numpy()) > pd.Timedelta(hours=20)
        times = own.local_times if is_daily else own.bars.index
        each[name or "benchmark"] = own.events.adjust(own.bars)["close"].set_axis(times)
    return pd.concat(each, axis=1, sort=True)


def against_benchmark(
    record: Record, levels: pd.DataFrame | None, trials: Trials
) -> dict[str, Any]:
    """Returns the figures, which are for a year, and what they say in words."""
    if levels is None:
        name = "the instrument itself" if LONE in record.names else "equal weights"
        levels = pd.DataFrame({name: np.cumprod([1, *(1 + _mean_returns(record))])}, record.times)
    else:
        name = str(levels.columns[0]) if levels.shape[1] == 1 else "equal weights in its table"
        levels = levels.dropna(how="all").ffill(limit_area="inside")
        levels = (1 + levels.pct_change().mean(axis=1).fillna(0)).cumprod().to_frame()
    own, others, per_year = _side_by_side(record, levels, "benchmark")
    market = others.iloc[:, 0] - own["cash"]
    fit = None if record.is_ruined else regress(own["excess"].to_numpy(), market.to_numpy())
    figures: dict[str, Any] = dict.fromkeys(
        ("alpha", "alpha_low", "alpha_high", "beta", "information_ratio", "tracking_error")
    )
    figures |= {"benchmark": name, "has_alpha": False, "beat_benchmark": False}
    if not fit:
        return figures | {"against_benchmark": ""}
    active = (own["excess"] - market).to_numpy().round(12)  # or rounding would have a ratio
    least = (_Z + trials.best_by_chance) * fit.errors[0] + 1e-12
    has_alpha, is_ahead = bool(fit.coefficients[0] > least), bool(active.mean() > 0)
    figures |= _alpha(fit, per_year) | {
        "beta": float(fit.coefficients[1]),
        "information_ratio": performance.sharpe_ratio(active, per_year),
        "tracking_error": performance.volatility(active, per_year),
        "has_alpha": has_alpha,
        "beat_benchmark": has_alpha and is_ahead,
    }
    return figures | {"against_benchmark": _in_words(figures, is_ahead)}


def against_factors(record: Record, levels: pd.DataFrame) -> dict[str, Any] | None:
    """Returns the exposures and the alpha that remains, or None if the periods are too few."""
    own, others, per_year = _side_by_side(record, levels, "table of factors")
    returns = own["excess"]
    for name in [name for name in others if str(name).casefold() in _RISK_FREE]:
        # What the account has not invested is not charged for earning less than this rate.
        returns = returns - own["net"] * (others.pop(name) - own["cash"])
    if record.is_ruined or not (fit := regress(returns.to_numpy(), others.to_numpy())):
        return None
    rows = zip(others, fit.coefficients[1:].tolist(), fit.errors[1:].tolist(), strict=True)
    return _alpha(fit, per_year) | {
        "exposures": {
            str(k): {"beta": b, "low": b - _Z * e, "high": b + _Z * e} for k, b, e in rows
        },
        "r_squared": fit.r_squared,
        "periods": len(own),
    }


def _alpha(fit: Regression, per_year: float | None) -> dict[str, float | None]:
    ends = fit.coefficients[0] + _Z * fit.errors[0] * np.array([0, -1, 1])
    names = ("alpha", "alpha_low", "alpha_high")
    return {name: per_year and per_year * float(end) for name, end in zip(names, ends, strict=True)}


def _in_words(figures: Mapping[str, Any], is_ahead: bool) -> str:
    benchmark = f"the benchmark, {figures['benchmark']}"
    if figures["beat_benchmark"]:
        text = f"It beat {benchmark}."
    elif figures["has_alpha"]:
        text = f"It earned less than {benchmark}, but more than its exposure to that explains."
    else:
        text = f"It did not beat {benchmark}" + (", by more than luck." if is_ahead else ".")
    if figures["information_ratio"] is None:
        return text
    return text + (
        " Its information ratio is {information_ratio:.2f}, and its alpha {alpha:+.1%} a year, "
        "with a 90% interval of {alpha_low:+.1%} to {alpha_high:+.1%}."
    ).format(**figures)


def _mean_returns(record: Record) -> np.ndarray:
    """Returns those of equal weights in the listed instruments, without costs."""
    closes, was_listed = breakdown.sound_closes(record), record.bars[:-1, :, IS_LISTED]
    totals = (closes[1:] / closes[:-1] - 1).sum(axis=1, where=was_listed > 0)
    return totals / was_listed.sum(axis=1).clip(1)


def _on_the_bars_clock(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.tz is None:
        return table
    is_daily = bar_size(table.index.tz_localize(None).to_numpy()) > pd.Timedelta(hours=20)
    return table.tz_localize(None) if is_daily else table.tz_convert(None)


def _side_by_side(
    record: Record, levels: pd.DataFrame, name: str
) -> tuple[pd.DataFrame, pd.DataFrame, float | None]:
    """Returns the account's and the others' returns over the same periods, and those in a year.

    The periods are the longer of the two kinds, so that daily bars meet monthly factors.
    """
    cash = record.rules.cash_rate * record.bars[1:, 0, YEARS]
    growth = np.cumprod([[1, 1], *(1 + np.column_stack([record.excess_returns + cash, cash]))], 0)
    own = pd.DataFrame(growth, record.times, ["total", "cash"])
    net = breakdown.weights(record).sum(axis=1).shift(fill_value=0)
    if not own.index.equals(levels.index):
        ours, theirs = (_period(one.index) for one in (own, levels))
        period = next((one for one in _SHORTEST_DAYS if one in (ours, theirs)), None)
        if period:
            rule = _week((own if ours == "W" else levels).index) if period == "W" else period
            own, levels = (one.groupby(one.index.to_period(rule)).last() for one in (own, levels))
            net = net.groupby(net.index.to_period(rule)).mean()
            own = own[:-1] if ours != period else own  # whose last period may be unfinished
        whole = len(own)
        own, levels = own.align(levels.dropna(how="all"), "inner", axis=0)
        if len(own) < _LEAST_COVER * whole:
            message = f"The {name} covers only {len(own) / whole:.0%} of the test"
            warnings.warn(message, stacklevel=1)
    returns, others = own.pct_change()[1:], levels.pct_change()[1:]
    returns["excess"] = returns["total"] - returns["cash"]
    returns["net"] = net.reindex(returns.index)
    per_year = record.bars_per_year
    if len(own) != len(record.times) and len(own) > 1:
        ends = own.index.to_timestamp() if isinstance(own.index, pd.PeriodIndex) else own.index
        per_year = per_year and len(returns) / ((ends[-1] - ends[0]) / _YEAR)
    is_known = np.isfinite(others).all(axis=1)
    return returns[is_known], others[is_known], per_year


def _week(ends: pd.DatetimeIndex) -> str:
    """Returns the rule of weeks that end on these dates. A Monday is taken to name its week."""
    day = ends.day_name().value_counts().index[0][:3].upper()
    return f"W-{day}" if day in ("TUE", "WED", "THU") else "W"


def _period(times: pd.DatetimeIndex) -> str | None:
    days = bar_size(times.to_numpy()) / pd.Timedelta(days=1) if len(times) > 1 else math.inf
    return next((name for name, shortest in _SHORTEST_DAYS.items() if days >= shortest), None)
