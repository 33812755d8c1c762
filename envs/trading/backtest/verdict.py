"""Tests whether a result differs from chance. docs/backtests.md gives the method."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from envs.trading.backtest import luck
from envs.trading.backtest.costs import gain_over_cash, has_costs
from envs.trading.backtest.timing import assess_timing
from envs.trading.env import performance
from envs.trading.env.record import Record

LEVEL = 0.05
_DRAWS = 999
_FEWEST_BARS = 30


@dataclass(frozen=True)
class Trials:
    """Counts the configs and backtests tried on these prices, to correct for multiple testing."""

    searched: int = 1  # configs that this one was chosen from
    looks: int = 1  # backtests on these prices, including this one
    rivals: int = 0  # other sets of decisions among those backtests
    independent: float | None = None  # what `searched` amounts to, if their returns are known

    @property
    def count(self) -> int:
        return self.searched + self.rivals

    @property
    def best_by_chance(self) -> float:
        """Returns how many standard errors the best of these trials would gain by luck."""
        count = (self.independent or self.searched) + self.rivals
        below = math.floor(count)
        ends = luck.expected_best(below), luck.expected_best(below + 1)
        return float(np.interp(count, [below, below + 1], ends))

    def __str__(self) -> str:
        if self.looks == 1:
            looks = "this is the first look at this test data"
        else:
            agents = f"{self.rivals + 1} sets of decisions" if self.rivals else "the same decisions"
            looks = f"this test data has been looked at {self.looks} times, with {agents}"
        alike = (
            f" (as alike as {self.independent:.1f} independent ones)" if self.independent else ""
        )
        searched = (
            f"the agent was chosen from {self.searched}{alike}, and " if self.searched > 1 else ""
        )
        trials = "trials" if self.count > 1 else "trial"
        return f"That allows for {self.count} {trials}: {searched}{looks}."


@dataclass(frozen=True)
class Verdict:
    """Holds whether a result is significant, and the evidence."""

    edge: bool
    sentence: str
    evidence: str = ""
    random_beaten: float | None = None  # the share of random policies that did worse
    timing_p_value: float | None = None
    sharpe_low: float | None = None  # a 90% interval, so that each end is at the verdict's level
    sharpe_high: float | None = None
    deflated_sharpe: float | None = None  # the confidence that it beats the best trial by chance

    def __str__(self) -> str:
        return f"{self.sentence} {self.evidence}".strip()

    def adding(self, remark: str) -> Self:
        return replace(self, evidence=f"{self.evidence} {remark}".strip())

    def before_costs(self, break_even: float | None) -> Self:
        """Says that no costs were given, and at which cost of a fill the profit is gone."""
        sentence = self.sentence.replace("Edge:", "Edge before costs:")
        remark = "No costs were given, so every figure is before costs."
        if break_even:
            points = float(f"{1e4 * break_even:.3g}")
            remark += f" The profit is gone at a cost of {points:,g} basis points on each fill."
        return replace(self, sentence=f"{sentence} {remark}")

    def summary(self) -> dict[str, Any]:
        figures = {k: v for k, v in vars(self).items() if k not in ("sentence", "evidence")}
        return {"verdict": str(self)} | figures


def judge(record: Record, trials: Trials) -> Verdict:
    """Finds an edge only if both the timing and the profit after costs are significant."""
    returns = record.excess_returns
    sharpe = performance.sharpe_ratio(returns, 1)
    if not record.column("order_size").any():
        return Verdict(False, "No edge: the agent never traded.")
    if record.is_ruined:
        return Verdict(False, "No edge: the account was ruined.")
    if len(returns) < _FEWEST_BARS:
        return Verdict(
            False, f"No verdict: {len(returns)} bars are too few to tell skill from luck."
        )
    if sharpe is None:
        return Verdict(False, "No edge: the equity never moved.")
    rng, best_by_chance = np.random.default_rng(0), trials.best_by_chance

    timing = assess_timing(record, best_by_chance, _DRAWS, rng)
    is_timed = timing.p_value <= LEVEL

    resampled = luck.resampled_sharpes(returns, _DRAWS, rng)
    yearly = math.sqrt(record.bars_per_year or 1)
    low, high = (np.quantile(resampled, [LEVEL, 1 - LEVEL]) * yearly).tolist()
    # A few lucky bars resample to a narrow spread, so it is never less than that of pure noise.
    error = max(float(resampled.std()), len(returns) ** -0.5)
    deflated = NormalDist().cdf(sharpe / error - best_by_chance)
    has_gained = gain_over_cash(record) > 0
    is_profitable = has_gained and low > 0 and deflated >= 1 - LEVEL

    unit, spec = ("", ".2f") if record.bars_per_year else (" for one bar", ".3f")
    evidence = (
        f"It beat {timing.random_beaten:.1%} of random policies with the same exposure and "
        f"turnover, and its timing has a p-value of {timing.p_value:.3f}. Its Sharpe ratio{unit} "
        f"is {sharpe * yearly:{spec}}, with a {1 - 2 * LEVEL:.0%} interval of {low:{spec}} to "
        f"{high:{spec}}, and the deflated confidence in it is {deflated:.1%}. {trials}"
    )
    if sharpe > 0 and not has_gained:
        evidence += " The ratio is positive because it averages returns, which compound to a loss."
    return Verdict(
        edge=bool(is_timed and is_profitable),
        sentence=_sentence(is_timed, is_profitable, has_gained, record),
        evidence=evidence,
        random_beaten=timing.random_beaten,
        timing_p_value=timing.p_value,
        sharpe_low=record.bars_per_year and low,
        sharpe_high=record.bars_per_year and high,
        deflated_sharpe=deflated,
    )


def _sentence(is_timed: bool, is_profitable: bool, has_gained: bool, record: Record) -> str:
    if is_timed and is_profitable:
        return f"Edge: this result is distinguishable from luck, at the {LEVEL:.0%} level."
    if is_profitable:
        return "No edge: the profit is not distinguishable from that of trading at random times."
    if has_gained:
        return "No edge: this profit is not distinguishable from luck."
    loss = "lost money" if record.equity[-1] < record.equity[0] else "earned less than cash"
    if is_timed:
        after = " after costs" if has_costs(record.all_rules) else ""
        return f"No edge: the agent's timing beat luck, but it {loss}{after}."
    return f"No edge: the agent {loss}, and its timing is not distinguishable from luck."
