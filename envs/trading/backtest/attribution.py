"""Finds what an agent makes of each of its features."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from envs.trading.backtest import breakdown
from envs.trading.backtest.playing import BacktestRun, Leg
from envs.trading.data.columns import IS_LISTED, VOLUME

_MOST_STEPS = 20_000  # of the agent, in all the passes together
_FEWEST_STEPS = 250  # in one


def explain_features(
    legs: Sequence[Leg], played: BacktestRun, play: Callable[[list[Leg]], BacktestRun]
) -> pd.DataFrame | None:
    """Plays the latest bars again with each feature held at its mean.

    Args:
        legs: Of the agent, or of each member of an ensemble.
        played: Their backtest.
        play: Backtests such legs.

    Returns:
        By feature: the `sharpe` and `total_return` without it, the `sharpe_lost`, and its `effect`.
        None if there are no features, or the members' differ.
    """
    data = legs[0].data
    names = data.feature_names.tolist()
    if not names or any(leg.env or leg.data.feature_names.tolist() != names for leg in legs):
        return None
    steps = max(_FEWEST_STEPS, _MOST_STEPS // (len(names) * len(legs)))
    first = max(played.span.start - 1, data.last_bars[0] - steps * played.agent_settings.skip_frame)
    legs = [leg._replace(data=leg.data.from_bar(first)) for leg in legs]
    whole, rows = played if first < played.span.start else play(legs), []
    for feature in range(len(names)):
        without = play([_without(leg, feature) for leg in legs])
        rows.append(without.record.main_figures() | {"effect": _effect(whole, without, feature)})
    table = pd.DataFrame(rows, pd.Index(_labels(names), name="feature"), dtype=float)
    table["sharpe_lost"] = (whole.record.main_figures()["sharpe"] or 0) - table["sharpe"].fillna(0)
    return table[["sharpe", "total_return", "sharpe_lost", "effect"]]


def _without(leg: Leg, feature: int) -> Leg:
    data, inputs = leg.data, leg.data.inputs.copy()
    bars = slice(data.first_bars[0], data.last_bars[0])
    column, is_listed = inputs[..., VOLUME + 1 + feature], data.bars[..., IS_LISTED].T > 0
    column[is_listed] = column[:, bars].mean(where=is_listed[:, bars])
    return leg._replace(data=replace(data, inputs=inputs))


def _effect(whole: BacktestRun, without: BacktestRun, feature: int) -> float:
    """Regresses what the feature changes in the next bar's weights on it, in its own deviations.

    The weights themselves would also follow a feature that only resembles one that is used.
    """
    length = min(len(whole.span), len(without.span))  # either may end in ruin
    bars = whole.span.start - 1 + np.arange(length)
    is_listed = whole.data.bars[bars, :, IS_LISTED] > 0
    values = whole.data.inputs[:, bars, VOLUME + 1 + feature].T[is_listed]
    own, other = (
        breakdown.weights(run.record).to_numpy()[1 : length + 1] for run in (whole, without)
    )
    scores = (values - values.mean()) / (values.std() + 1e-12)
    return float(np.mean(scores * (own - other)[is_listed]))


def _labels(names: list[str]) -> list[str]:
    """Numbers the columns of a feature that has several."""
    counts = Counter(names)
    places = (names[:index].count(name) + 1 for index, name in enumerate(names))
    pairs = zip(names, places, strict=True)
    return [f"{n}, {place} of {counts[n]}" if counts[n] > 1 else n for n, place in pairs]
