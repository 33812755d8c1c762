"""Opens a strategy that is no run: a table of weights, or a function that makes one."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from a3c.errors import InputError, as_input_error
from envs.trading.backtest.own_weights import OwnWeights, own_weights
from envs.trading.backtest.playing import BacktestRun, trade_weights
from envs.trading.data.dataset import Dataset
from envs.trading.data.market import Market, load_market
from envs.trading.settings import Settings, import_named
from launcher.trading.ensembles import RunDirs

Strategy: TypeAlias = RunDirs | pd.DataFrame | pd.Series | Callable[[pd.DataFrame], Any]

_FIXED = {"actions": "continuous", "window": 2}
_OF_AGENTS = {*_FIXED, "targets", "order_size", "features", "skip_frame"}
_MOST_LEVERAGE = 25  # unless it is given
_FUNCTION_NAME = re.compile(r"[\w.]+:[\w.]+")


def find_own(given: Any) -> Any:
    """Returns the weights' source, or None if it is runs that are given."""
    if isinstance(given, list | tuple) and len(given) == 1:
        (given,) = given
    if isinstance(given, pd.DataFrame | pd.Series) or callable(given):
        return given
    if not isinstance(given, str | os.PathLike) or (path := Path(given).expanduser()).is_dir():
        return None
    if _FUNCTION_NAME.fullmatch(str(given)):
        with as_input_error():
            return import_named(given)
    return str(path) if path.is_file() or path.suffix.lower() == ".csv" else None


def name_of(source: Any) -> str:
    name = Path(source).stem if isinstance(source, str) else getattr(source, "__name__", "")
    return name if re.fullmatch(r"[\w .-]+", str(name)) else "weights"


@dataclass(frozen=True)
class OwnStrategy:
    """Holds a user's weights, with the bars and the account that they trade on."""

    name: str
    settings: Settings
    market: Market
    data: Dataset
    weights: OwnWeights

    @classmethod
    def open(cls, source: Any, data: Any, changes: Mapping[str, Any], choice: str | None) -> Self:
        """Reads the prices and the weights. Unless it is given, the leverage is what they need."""
        if data is None:
            raise InputError("weights need the prices that they trade: give data")
        if refused := sorted(_OF_AGENTS & changes.keys()) + ["weights"] * bool(choice):
            raise InputError(f"{refused[0]} applies only to an agent")
        name = name_of(source)
        with as_input_error():
            settings = Settings.parse({**_FIXED, "data": data, **changes}).in_one_pass()
            market = load_market(settings)
            weights = own_weights(name, source, market, settings)
            if "leverage" not in changes:
                gross = np.abs(weights.values[weights.bars]).sum(axis=1).max()
                if gross > _MOST_LEVERAGE:
                    raise ValueError(
                        f"the weights add up to {gross:.4g} times the equity. If they are in "
                        "percent, divide them by 100, and otherwise give the leverage"
                    )
                settings = settings.model_copy(update={"leverage": max(1.0, round(gross, 9))})
            without_names = settings.model_copy(update={"trusted_features": []})
            dataset = Dataset.derive(market, without_names).doubting(weights.doubts)
        return cls(name, settings, market, dataset, weights)

    @property
    def next_due(self) -> int:
        """The bar at which a row of weights would have followed the last."""
        bars = self.weights.bars
        usual = round(np.median(np.diff(bars))) if len(bars) > 1 else len(self.data.times)
        return int(bars[-1] + usual)

    def backtest(self) -> BacktestRun:
        """Trades from the first weights until the next after the last would have been due."""
        span = self.market.span
        first, last = max(span.start, self.weights.bars[0]), min(span.stop - 1, self.next_due)
        if first >= last:
            raise InputError("no bar of the chosen period follows a row of the weights")
        values = self.weights.values[first:last].copy()
        values[0] = self.standing_at(first)
        data = replace(self.data, first_bars=np.array([first]), last_bars=np.array([last]))
        with as_input_error():
            return trade_weights(values, self.settings, data)

    def standing_at(self, bar: int) -> np.ndarray:
        """Returns the last weights that were given by a bar."""
        if not len(earlier := self.weights.bars[self.weights.bars <= bar]):
            raise InputError(f"{self.name} gives no weights by the last bar")
        return self.weights.values[earlier[-1]]
