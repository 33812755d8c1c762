"""Runs simple strategies through the engine, costs and bars of an agent's backtest."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.trading.backtest.pace import Pace, act, without_stops
from envs.trading.backtest.playing import BacktestRun, trade
from envs.trading.backtest.ridge import Ridge
from envs.trading.data.columns import IS_LISTED, adjusted
from envs.trading.data.dataset import Dataset
from envs.trading.data.doubts import untrusted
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


def run_baselines(played: BacktestRun, targets: Mapping[str, np.ndarray]) -> dict[str, Record]:
    """Returns the record of each baseline, and of each other set of [N, K] `targets`.

    The first two hold all the equity long. The others give actions in the agent's place, and so
    have its size, its limits on weights and its volatility target. None has its stops.
    """
    data, settings = played.data, without_stops(played.agent_settings)
    steps = np.arange(data.first_bars[0], data.last_bars[0], settings.skip_frame)
    is_listed = data.bars[steps, :, IS_LISTED]
    equal = is_listed / is_listed.sum(axis=1, keepdims=True).clip(1)

    def rebalanced(every: int) -> Record:
        weights = np.full_like(equal, np.nan)
        weights[::every] = equal[::every]
        always = settings.for_weights().model_copy(update={"rebalance_band": 0.0})
        return trade(weights[:, np.newaxis], always, data).record

    records = {BUY_AND_HOLD: rebalanced(len(steps))}
    if len(data.names) > 1:
        records[EQUAL_WEIGHT] = rebalanced(REBALANCE_STEPS)
    for name, own in {MOMENTUM: _momentum(data), **targets}.items():
        records[name] = act(own, settings, data)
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
    if name in (*NAMES, "agent"):
        raise ValueError(f"the baseline {name} needs another name")
    as_feature = settings.model_copy(update={"features": {name: function}})
    try:
        panel = build_feature_panel(market, as_feature, None)
    except ValueError as error:
        raise ValueError(str(error).replace(f"feature {name}", f"baseline {name}")) from error
    for doubt in untrusted(panel.doubts, settings.trusted_features):
        warnings.warn(f"baseline {name} may look ahead: {doubt.reason}", stacklevel=1)
    if (values := panel.unscaled).shape[2] != 1:
        raise ValueError(f"baseline {name} gives {values.shape[2]} values for each bar, not one")
    return values[..., 0].T


def _momentum(data: Dataset) -> np.ndarray:
    closes = adjusted(data.bars)
    return np.sign(closes - closes[(np.arange(len(closes)) - MOMENTUM_BARS).clip(0)])
