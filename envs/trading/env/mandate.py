"""Holds targets to a mandate's limits on weights, groups and net exposure.

Targets only shrink, unless a range of net exposure excludes zero. Then they move in a straight line
towards the broadest portfolio that the limits allow, which keeps them within all the others.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from envs.kernels import in_place, kernel
from envs.trading.data.columns import IS_LISTED
from envs.trading.data.dataset import Dataset
from envs.trading.settings import Settings


class Mandate(NamedTuple):
    """Holds the limits, in multiples of the order size."""

    most_gross: float
    most_each: float
    most_in_group: float
    lowest_net: float
    highest_net: float
    groups: np.ndarray  # [G, K]

    @classmethod
    def of(cls, settings: Settings, groups: np.ndarray) -> Self:
        size, _, is_limit = settings.order_size_among(groups.shape[1])
        most_each = min(settings.max_weight or np.inf, size if is_limit else np.inf)
        is_neutral = settings.weights == "market_neutral"  # which the other limits would undo
        net = (0, 0) if is_neutral else settings.net_exposure or (-np.inf, np.inf)
        limits = settings.leverage, most_each, settings.max_group_weight or np.inf, *net
        if not settings.has_mandate:
            limits = np.inf, np.inf, np.inf, -np.inf, np.inf
        return cls._make([*(float(limit / size) for limit in limits), np.ascontiguousarray(groups)])

    @property
    def needed_net(self) -> float:
        """How far the range of net exposure is from zero."""
        return max(self.lowest_net, -self.highest_net, 0.0)

    def check(self, data: Dataset, size: float) -> None:
        """Refuses a net exposure that the other limits do not allow at some bar of an episode."""
        if self.needed_net:
            bars = np.arange(data.first_bars.min(), data.last_bars.max())
            reach = broadest_portfolios(tuple(self), data.bars, bars).sum(axis=1)
            for short in np.flatnonzero(reach < self.needed_net * (1 - 1e-9))[:1]:
                raise ValueError(
                    f"the limits cannot all hold: on {pd.Timestamp(data.times[bars[short]]):%F}, "
                    f"the others allow a net exposure of at most {size * reach[short]:.4g}"
                )


@kernel
def broadest_portfolios(mandate: Any, bars: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the [rows, K] long portfolios of the most net exposure that the limits allow."""
    weights = np.empty((len(rows), bars.shape[1]))
    for index, t in enumerate(rows):
        _fill_broadest(mandate, bars, t, weights[index])
    return weights


@in_place
def apply_limits(
    mandate: Any, bars: np.ndarray, t: int, targets: np.ndarray, spare: np.ndarray
) -> None:
    """Changes [K] targets that are within the leverage. `spare` is room for as many numbers."""
    _, _, _, lowest, highest, _ = mandate
    _cap(mandate, targets)
    net = targets.sum()
    if lowest <= net <= highest:
        return
    side, bound = (1.0, highest) if net > highest else (-1.0, -lowest)
    excess = side * net - max(bound, 0.0)
    if excess > 0:  # that side shrinks, at most to no net
        held = 0.0
        for k in range(len(targets)):
            held += max(side * targets[k], 0.0)
        for k in range(len(targets)):
            targets[k] *= 1 - excess / held if side * targets[k] > 0 else 1.0
    if bound < 0:
        _fill_broadest(mandate, bars, t, spare)
        has, reach = abs(targets.sum()), spare.sum()
        share = min((-bound - has) / (reach - has), 1.0) if reach > has else 0.0
        for k in range(len(targets)):
            targets[k] += share * (-side * spare[k] - targets[k])


@in_place
def _cap(mandate: Any, targets: np.ndarray) -> None:
    _, most_each, most_in_group, _, _, groups = mandate
    for k in range(len(targets)):
        targets[k] = min(max(targets[k], -most_each), most_each)
    for group in range(len(groups)):
        gross = 0.0
        for k in range(len(targets)):
            gross += groups[group, k] * abs(targets[k])
        for k in range(len(targets) if gross > most_in_group else 0):
            targets[k] *= most_in_group / gross if groups[group, k] else 1.0


@in_place
def _fill_broadest(mandate: Any, bars: np.ndarray, t: int, weights: np.ndarray) -> None:
    most_gross = mandate[0]
    for k in range(len(weights)):
        weights[k] = most_gross * bars[t, k, IS_LISTED]
    _cap(mandate, weights)
    factor = min(1.0, most_gross / weights.sum())
    for k in range(len(weights)):
        weights[k] *= factor
