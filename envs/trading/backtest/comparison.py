"""Sets an agent's result beside those of baselines, of its training period and of its members."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from envs.trading.env.performance import sharpe_ratio
from envs.trading.env.record import Record


@dataclass(frozen=True)
class Comparisons:
    """Holds what a backtest is compared with, beyond the baselines that need only its own bars."""

    targets: Mapping[str, np.ndarray] = field(default_factory=dict)  # [N, K] of other baselines
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)  # the same, as shares of equity
    benchmark: pd.DataFrame | None = None  # levels by time
    factors: pd.DataFrame | None = None  # likewise
    training: Record | None = None
    members: Mapping[str, Record] = field(default_factory=dict)  # of an ensemble
    features: pd.DataFrame | None = None  # the results without each


def for_ranking(record: Record) -> Record:
    """Returns a record that has ratios. Without annual figures, they are for its own period."""
    return replace(record, bars_per_year=record.bars_per_year or len(record.times) - 1)


def lost_to(agent: Record, baselines: Mapping[str, Record]) -> list[str]:
    """Lists the baselines with a higher Sharpe ratio. Staying out counts as 0, and ruin as last."""

    def rank(record: Record) -> float:
        sharpe = sharpe_ratio(record.excess_returns, record.bars_per_year or len(record.times) - 1)
        return -np.inf if record.is_ruined else sharpe or 0.0

    margin = 0.005  # under which the printed ratios are the same
    return [name for name, own in baselines.items() if rank(own) > rank(agent) + margin]


def comparison_in_words(winners: list[str], count: int, subject: str) -> str:
    if not winners:
        return f"None of the {count} baselines has a higher Sharpe ratio than the {subject}."
    listed = ", to ".join(winners[:-1]) + " and to " if len(winners) > 1 else ""
    return f"By Sharpe ratio, the {subject} loses to {listed}{winners[-1]}."
