"""Runs simple strategies through the engine, costs and bars of an agent's backtest."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from envs.trading.backtest.pace import Pace, act, without_stops
from envs.trading.backtest.playing import BacktestRun, trade_weights
from envs.trading.backtest.ridge import Ridge
from envs.trading.data.columns import IS_LISTED, adjusted
from envs.trading.data.dataset import Dataset
from envs.trading.data.doubts import Doubt, untrusted
from envs.trading.data.feature_panel import build_feature_panel
from envs.trading.data.market import Market
from envs.trading.env.record import Record
from envs.trading.settings import Settings

BUY_AND_HOLD, EQUAL_WEIGHT, MOMENTUM, RIDGE = NAMES = (
    "buy and hold",
    "equal weight",
    "momentum",
    "ridge regression",
)
MOMENTUM_BARS = 120
REBALANCE_STEPS = 20  # of the equal weights


def run_baselines(
    played: BacktestRun,
    targets: Mapping[str, np.ndarray],
    weights: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Record]:
    """Returns the record of each baseline. All keep the mandate, and none has the agent's stops.

    The [N, K] `weights` are shares of equity. The `targets` are actions in the agent's place, and
    so also have its size, its sides and its volatility target.
    """
    data, settings = played.data, without_stops(played.agent_settings)
    steps = np.arange(data.first_bars[0], data.last_bars[0], settings.skip_frame)
    is_listed = data.bars[steps, :, IS_LISTED]
    equal = is_listed / is_listed.sum(axis=1, keepdims=True).clip(1)
    as_given = {"weights": "any", "volatility_target": None, "rebalance_band": 0.0}

    def hold(shares: np.ndarray, **changes: Any) -> Record:
        return trade_weights(shares, settings.model_copy(update=as_given | changes), data).record

    def restored(every: int) -> np.ndarray:
        return np.where(np.arange(len(steps))[:, np.newaxis] % every, np.nan, equal)

    records = {BUY_AND_HOLD: hold(restored(len(steps)), rebalance=None)}
    if len(data.names) > 1:
        records[EQUAL_WEIGHT] = hold(restored(1 if settings.rebalance else REBALANCE_STEPS))
    for name, own in {MOMENTUM: _momentum(data), **targets}.items():
        records[name] = act(own, settings, data)
    for name, own in (weights or {}).items():
        is_new = np.diff((~np.isnan(own[:, 0])).cumsum()[steps], prepend=0) > 0
        standing = pd.DataFrame(own).ffill().to_numpy()[steps]
        records[name] = hold(np.where(is_new[:, np.newaxis], standing, np.nan))
    return records


def fitted_targets(training: Dataset, tested: Dataset, settings: Settings) -> dict[str, np.ndarray]:
    """Returns the [N, K] targets on `tested` of the baselines that learn from `training`."""
    pace, _ = Pace.choose(_momentum(training), training, settings)
    return {
        MOMENTUM: pace.targets(_momentum(tested)),
        RIDGE: Ridge.fit(training, settings).targets(tested, settings),
    }


def own_targets(name: str, function: Any, market: Market, settings: Settings) -> np.ndarray:
    """Returns the [N, K] values of a user's baseline, computed and checked as a feature is."""
    as_feature = settings.model_copy(update={"features": {name: function}})
    try:
        panel = build_feature_panel(market, as_feature, None)
    except ValueError as error:
        raise ValueError(str(error).replace(f"feature {name}", f"baseline {name}")) from error
    warn_of_baseline(name, panel.doubts, settings)
    if (values := panel.unscaled).shape[2] != 1:
        raise ValueError(f"baseline {name} gives {values.shape[2]} values for each bar, not one")
    return values[..., 0].T


def warn_of_baseline(name: str, doubts: list[Doubt], settings: Settings) -> None:
    for doubt in untrusted(doubts, settings.trusted_features):
        warnings.warn(f"baseline {name} may look ahead: {doubt.reason}", stacklevel=1)


def _momentum(data: Dataset) -> np.ndarray:
    closes = adjusted(data.bars)
    return np.sign(closes - closes[(np.arange(len(closes)) - MOMENTUM_BARS).clip(0)])
