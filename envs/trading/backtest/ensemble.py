"""Trades the mean position of several agents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.trading.backtest.playing import BacktestRun, trade
from envs.trading.env.actions import as_weights


def trade_mean_position(members: Sequence[BacktestRun]) -> BacktestRun:
    """Trades one account to the mean of the members' targets, under the rules of the first.

    Each member has decided on an account of its own. They begin when the last one is ready, and an
    instrument's target changes only when some member wants another position in it.
    """
    if len(members) == 1:
        return members[0]
    data = members[0].data.from_bar(max(member.data.first_bars[0] for member in members))
    data = data.doubting(doubt for member in members for doubt in member.data.doubts)
    bars = np.arange(data.first_bars[0], data.last_bars[0])
    weights, intentions = np.stack([_targets(member, bars, data.names) for member in members], 1)
    is_new = np.ones(weights.shape[1:], bool)
    is_new[1:] = ~np.isclose(intentions[:, 1:], intentions[:, :-1], 1e-12, 0).all(axis=0)
    mean = pd.DataFrame(weights.mean(axis=0)).where(is_new).ffill().to_numpy()
    if members[0].settings.rebalance:
        is_idle = np.isnan(members[0].decisions[:, 0, 0])[bars[0] - members[0].data.first_bars[0] :]
        mean = mean.copy()
        mean[1 : len(is_idle)][is_idle[1:]] = np.nan
    settings = members[0].settings.for_weights().model_copy(update={"skip_frame": 1})
    seconds = sum(member.policy_seconds for member in members)
    played = replace(trade(mean[:, np.newaxis], settings, data, seconds), members=tuple(members))
    return played.trusting(name for member in members for name in member.settings.trusted_features)


def _targets(member: BacktestRun, bars: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Returns the [2, T, K] targets that stand after these bars. After ruin they are zero.

    The first are shares of equity. The second are in the member's own terms, which may be units.
    """
    record, skip = member.record, member.settings.skip_frame
    deciding = slice(0, len(member.decisions) * skip, skip)
    equity, closes = record.equity[deciding], record.closes[deciding]
    held = record.column("position")[deciding]
    standing = pd.DataFrame(member.decisions[:, 0]).ffill().to_numpy().copy()
    weights = as_weights(standing, record.all_rules, held, equity, closes)
    own = weights if member.settings.has_weights else weights * equity[:, np.newaxis] / closes
    steps = ((bars - member.data.first_bars[0]) // skip).clip(max=len(weights) - 1)
    is_solvent = (bars < member.span.stop - 1)[:, np.newaxis]
    return (np.stack([weights, own])[:, steps] * is_solvent)[..., member.data.places_of(names)]
