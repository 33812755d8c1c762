"""Measures how often the verdict credits a policy with no edge, and how often it finds one."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.commands import markdown_table
from benchmarks.dirty_markets import MARKETS, RULES
from envs.trading.backtest.playing import trade
from envs.trading.backtest.verdict import Trials, Verdict, judge
from envs.trading.data.columns import CLOSE
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import Market, load_market
from envs.trading.env.record import Record
from envs.trading.settings import Settings

BARS = 600
VOLATILITY = 0.01
_SERIES = 1000  # of each family
_WINDOW = 2  # bars before the first that is traded on
_DAYS = pd.date_range("2020-01-01", periods=_WINDOW + BARS, unit="ns")
_RULES: dict[str, Any] = {"actions": "continuous", "window": _WINDOW, "rebalance_band": None}
_SIGNAL_BARS = (1, 5, 20)  # how long a planted signal lasts


def _normal(rng: Generator) -> np.ndarray:
    return rng.normal(size=BARS)


def _autocorrelated(rng: Generator, correlation: float) -> np.ndarray:
    shocks = np.convolve(rng.normal(size=BARS + 99), correlation ** np.arange(100), "valid")
    return shocks * np.sqrt(1 - correlation**2)


def _clustered(rng: Generator) -> np.ndarray:
    return _normal(rng) * np.exp(0.6 * _autocorrelated(rng, 0.97) - 0.36)


def _fat_tailed(rng: Generator) -> np.ndarray:
    return rng.standard_t(3, BARS) / np.sqrt(3)


class Family(NamedTuple):
    """Describes a kind of price series."""

    shocks: Callable[[Generator], np.ndarray] = _normal  # [BARS], with a variance of 1
    drift: float = 0.05  # for each bar, in standard deviations; a stock index has about this
    overnight: float = 0.0  # the share of the variance that falls between a close and an open
    is_close_only: bool = False
    instruments: int = 1
    correlation: float = 0.0  # of each shock with the last
    costs: dict[str, float] = {}


FAMILIES = {
    "Random walk": Family(drift=0),
    "Drift": Family(),
    "Strong rise": Family(drift=0.2),
    "Strong fall": Family(drift=-0.2),
    "Overnight gaps": Family(overnight=0.5),
    "Close only": Family(is_close_only=True),
    "Autocorrelation +0.3": Family(correlation=0.3),
    "Autocorrelation -0.3": Family(correlation=-0.3),
    "Volatility clustering": Family(_clustered),
    "Fat tails": Family(_fat_tailed),
    "Portfolio of three": Family(overnight=0.3, instruments=3),
    "Costs and lots": Family(costs={"commission": 1e-4, "slippage": 1e-4, "lot_size": 1}),
}


def _spells(rng: Generator, moves: np.ndarray, choices: list[float], bars: int) -> np.ndarray:
    return np.repeat(rng.choice(choices, (BARS // bars, moves.shape[1])), bars, axis=0)


def _trend(rng: Generator, moves: np.ndarray) -> np.ndarray:
    return pd.DataFrame(moves).ewm(span=rng.choice([10, 100])).mean().shift(fill_value=0).to_numpy()


# Each maps the [BARS, K] moves to the target that is held through each of them.
POLICIES: dict[str, Callable[[Generator, np.ndarray], np.ndarray]] = {
    "Hold": lambda rng, moves: np.full_like(moves, rng.choice([0.5, 1])),
    "Short": lambda rng, moves: np.full_like(moves, -rng.choice([0.5, 1])),
    # An unchanged target places no order.
    "Rebalance": lambda rng, moves: _spells(rng, moves, [0.5, 0.5001], rng.choice([1, 20])),
    "Random": lambda rng, moves: _spells(rng, moves, [-1, 0, 1], rng.choice(_SIGNAL_BARS)),
    "Random long": lambda rng, moves: _spells(rng, moves, [0, 1], rng.choice(_SIGNAL_BARS)),
    "Buy dips": lambda rng, moves: 1.0 * (_trend(rng, moves) < 0),
    "Follow trend": lambda rng, moves: np.sign(_trend(rng, moves)),
}


def false_edges(name: str, seeds: Iterable[int]) -> dict[str, float]:
    """Returns, for each policy with no edge, the share of a family's series that credit it."""
    family, policies = FAMILIES[name], dict(POLICIES)
    if family.correlation:
        del (
            policies["Buy dips"],
            policies["Follow trend"],
        )  # there, the last moves do predict the next
    edges = []
    for seed in seeds:
        rng = np.random.default_rng([seed, *name.encode()])
        moves = _draw_moves(family, rng)
        market = _market(family, moves, rng)
        edges.append([_judge(*market, policy(rng, moves)).edge for policy in policies.values()])
    return dict(zip(policies, np.mean(edges, axis=0).tolist(), strict=True))


def found_edges(name: str, seeds: Iterable[int]) -> float:
    """Returns the share of a family's series on which an edge with a t-statistic of 3 is found."""
    family, edges = FAMILIES[name], []
    for seed in seeds:
        rng = np.random.default_rng([seed, *name.encode(), 0])
        moves = _draw_moves(family, rng)
        bars = _SIGNAL_BARS[seed % len(_SIGNAL_BARS)]
        signal = _spells(rng, moves, [-1, 1], bars)
        lags = np.abs(np.subtract.outer(np.arange(bars), np.arange(bars)))
        variance = (family.correlation**lags).sum() / bars  # for each bar of a spell
        moves += 3 * VOLATILITY * signal * np.sqrt(variance / signal.size)
        edges.append(_judge(*_market(family, moves, rng), signal).edge)
    return float(np.mean(edges))


def dirty_records(name: str, seed: int) -> dict[str, Record]:
    """Reads a dirty random walk as a user's would be read, and trades it by each rule."""
    rng = np.random.default_rng([seed, *name.encode()])
    settings = Settings.parse(_RULES | {"data": MARKETS[name](rng)})
    with warnings.catch_warnings(action="ignore"):
        data = Dataset.derive(load_market(settings), settings)
    closes, records = pd.DataFrame(np.log(data.bars[..., CLOSE])), {}
    for label, (rule, changes) in RULES.items():
        targets = rule(closes).fillna(0).to_numpy()[data.first_bars[0] : data.last_bars[0]]
        records[label] = _trade(settings.model_copy(update=changes), data, targets)
    return records


def dirty_edges(name: str, seeds: Iterable[int]) -> dict[str, float]:
    """Returns, for each rule, the share of a kind of dirty random walks that credit it."""
    each = (dirty_records(name, seed).values() for seed in seeds)
    edges = [[judge(record, Trials()).edge for record in records] for records in each]
    return dict(zip(RULES, np.mean(edges, axis=0).tolist(), strict=True))


def run(directory: Path) -> str:
    clean, dirty = [], []
    for name in FAMILIES:
        wrong, found = false_edges(name, range(_SERIES)), found_edges(name, range(_SERIES))
        shares = [f"{wrong[policy]:.1%}" if policy in wrong else "" for policy in POLICIES]
        clean.append([name, *shares, f"{found:.1%}"])
    for name in MARKETS:
        dirty.append([name, *map("{:.1%}".format, dirty_edges(name, range(_SERIES)).values())])
    tables = (["Series", *POLICIES, "Planted edge found"], clean), (["Series", *RULES], dirty)
    return "\n".join(markdown_table(*table) for table in tables)


def _draw_moves(family: Family, rng: Generator) -> np.ndarray:
    shocks = np.column_stack(
        [
            _autocorrelated(rng, family.correlation) if family.correlation else family.shocks(rng)
            for _ in range(family.instruments)
        ]
    )
    return VOLATILITY * (family.drift + shocks)


def _market(family: Family, moves: np.ndarray, rng: Generator) -> tuple[Settings, Dataset]:
    """Puts new bars into a market, since the price reader would take most of the time."""
    settings = Settings.parse(_RULES | family.costs)
    market = _flat_market(family.instruments)
    instruments = {
        name: replace(instrument, frame=_bars(family, own, rng))
        for (name, instrument), own in zip(market.instruments.items(), moves.T, strict=True)
    }
    return settings, Dataset.derive(replace(market, instruments=instruments), settings)


@cache
def _flat_market(instruments: int) -> Market:
    bars = pd.DataFrame(100.0, _DAYS, ["open", "high", "low", "close"])
    return load_market(Settings.parse({"data": {f"stock {k}": bars for k in range(instruments)}}))


def _bars(family: Family, moves: np.ndarray, rng: Generator) -> pd.DataFrame:
    """Returns daily bars whose opens are `moves` apart."""
    moves = np.append(np.zeros(_WINDOW), moves.clip(-0.5, 0.5))
    opens = 100 * np.cumprod(np.append(1, 1 + moves[:-1]))
    # This splits each move into two independent parts, of which the gap is the second.
    spread = VOLATILITY * np.sqrt(family.overnight * (1 - family.overnight))
    gaps = family.overnight * moves + rng.normal(0, spread, len(moves))
    closes = opens if family.is_close_only else opens * (1 + moves - gaps)
    highs, lows = np.maximum(opens, closes), np.minimum(opens, closes)
    columns = {"open": opens, "high": highs, "low": lows, "close": closes, "volume": 0.0}
    return pd.DataFrame(columns, _DAYS)


def _trade(settings: Settings, data: Dataset, targets: np.ndarray) -> Record:
    return trade(targets[:, np.newaxis] / targets.shape[1], settings, data).record


def _judge(settings: Settings, data: Dataset, targets: np.ndarray) -> Verdict:
    return judge(_trade(settings, data, targets), Trials())
