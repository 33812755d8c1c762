"""Computes an account's returns as a differentiable function of its actions.

It follows the trading engine, to which a test holds it, but does not round to lots. Arrays are
[T, B, K], for T decisions in B stretches of K instruments.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from a3c.algorithms.base import Batch
from a3c.lazy import tf

_TINY = 1e-12


class Terms(NamedTuple):
    """Holds an account's constants. Limits are in multiples of `size`."""

    size: float  # the share of equity for an action of 1
    is_long_only: bool
    is_neutral: bool
    most_gross: float
    largest_action: float
    mandate: Any  # the engine's, or None
    borrow_rates: np.ndarray  # [K]
    funding_rate: float
    cash_rate: float


def shaped(actions: tf.Tensor, is_listed: tf.Tensor, terms: Terms) -> tf.Tensor:
    """Applies `weights`, and leaves out what is not listed."""
    targets = tf.clip_by_value(actions, 0.0 if terms.is_long_only else -1.0, 1.0) * is_listed
    if terms.is_neutral:
        targets -= is_listed * _total(targets) / tf.maximum(_total(is_listed), 1.0)
    return targets


def limited(targets: tf.Tensor, stretches: Batch, terms: Terms) -> tf.Tensor:
    """Returns shares of equity, within the leverage and any mandate."""
    largest = tf.reduce_max(tf.abs(targets), -1, keepdims=True) / terms.largest_action
    targets /= tf.maximum(tf.maximum(_total(tf.abs(targets)) / terms.most_gross, largest), 1.0)
    if not (mandate := terms.mandate):
        return terms.size * targets
    targets = tf.clip_by_value(targets, -mandate.most_each, mandate.most_each)
    for members in mandate.groups.astype(np.float32):
        excess = tf.maximum(_total(members * tf.abs(targets)) / mandate.most_in_group, 1.0)
        targets *= 1 - members + members / excess
    for side, bound in ((1.0, mandate.highest_net), (-1.0, -mandate.lowest_net)):
        if bound == np.inf:
            continue
        held = tf.nn.relu(side * targets)
        excess = tf.nn.relu(side * _total(targets) - max(bound, 0.0))
        targets -= side * held * excess / (_total(held) + _TINY)
        if bound < 0:
            broadest, has = stretches["broadest"], -side * _total(targets)
            share = tf.nn.relu(-bound - has) / tf.maximum(_total(broadest) - has, 1e-6)
            targets += tf.minimum(share, 1.0) * (-side * broadest - targets)
    return terms.size * targets


def excess_returns(weights: tf.Tensor, stretches: Batch, terms: Terms) -> tf.Tensor:
    """Returns the [T, B] returns above cash of accounts that start flat, and trade to `weights`."""
    steps = {name: one for name, one in stretches.items() if name not in ("features", "broadest")}
    decides = steps.pop("decides", tf.ones_like(steps["years"]))
    steps["decides"] = tf.concat([tf.ones_like(decides[:1]), decides[1:]], 0)[..., tf.newaxis]

    def advance(state: tuple[tf.Tensor, ...], now: Batch) -> tuple[tf.Tensor, ...]:
        held, target, is_waiting, _ = state
        # An order waits until its market is open, unless a later one replaces it.
        target += now["decides"] * (now["weights"] - target)
        is_waiting = tf.maximum(is_waiting, now["decides"])
        fills, held = is_waiting * now["can_fill"] * now["is_held"], held * now["is_held"]
        traded = fills * (target - held)
        rates = now["costs"]
        if "impact" in now:
            rates += now["impact"] * tf.sqrt(tf.abs(traded) + _TINY)
        profit = _interest(held, terms) * now["years"][:, tf.newaxis]  # paid before the open
        held += traded
        profit += _total(held * now["returns"] - rates * tf.abs(traded))
        drifted = held * (1 + now["returns"]) / tf.maximum(1 + profit, 0.01)
        return drifted, target, is_waiting - fills, profit

    flat = tf.zeros_like(weights[0])
    *_, profits = tf.scan(advance, steps | {"weights": weights}, (flat, flat, flat, flat[:, :1]))
    return profits[..., 0] - terms.cash_rate * stretches["years"]


def _interest(weights: tf.Tensor, terms: Terms) -> tf.Tensor | float:
    """Returns a year's interest, as a share of equity."""
    if not (terms.cash_rate or terms.funding_rate or terms.borrow_rates.any()):
        return 0.0
    long, borrowing = _total(tf.nn.relu(weights)), _total(terms.borrow_rates * tf.nn.relu(-weights))
    earning = terms.cash_rate * tf.nn.relu(1 - long)
    return earning - terms.funding_rate * tf.nn.relu(long - 1) - borrowing


def _total(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=-1, keepdims=True)
