"""Tests whether a result differs from chance. docs/backtests.md gives the method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from envs.trading.backtest import luck
from envs.trading.backtest.breakdown import sound_returns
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
    against_benchmark: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.sentence, self.against_benchmark, self.evidence)))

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

    def filled_at_closes(self, otherwise: Mapping[str, Any]) -> Self:
        """Says that the fills were optimistic, and gives the main figures of the default ones."""
        remark = (
            "Filling at the close that a decision saw is optimistic. With the default fill, the"
        )
        if otherwise["sharpe"] is not None:
            remark += f" Sharpe ratio is {otherwise['sharpe']:.2f} and the"
        remark += f" total return is {otherwise['total_return']:+.2%}."
        return replace(self, sentence=f"{self.sentence} {remark}")

    def about(self, subject: str) -> Self:
        """Returns the same verdict of something other than an agent."""
        texts = (
            text.replace("the agent", f"the {subject}") for text in (self.sentence, self.evidence)
        )
        return replace(self, sentence=next(texts), evidence=next(texts))

    def summary(self) -> dict[str, Any]:
        figures = {k: v for k, v in vars(self).items() if k not in ("sentence", "evidence")}
        return {"verdict": str(self)} | figures


class _Profit(NamedTuple):
    """Holds the evidence that returns are positive. The Sharpe ratios are for one bar."""

    sharpe: float
    low: float
    high: float
    deflated: float

    @classmethod
    def of(cls, returns: np.ndarray, trials: Trials, rng: np.random.Generator) -> Self:
        sharpe = performance.sharpe_ratio(returns, 1) or 0.0
        resampled = luck.resampled_sharpes(returns, _DRAWS, rng)
        low, high = np.quantile(resampled, [LEVEL, 1 - LEVEL]).tolist()
        # A few lucky bars resample to a narrow spread, so it is never less than that of pure noise.
        error = max(float(resampled.std()), len(returns) ** -0.5)
        return cls(sharpe, low, high, NormalDist().cdf(sharpe / error - trials.best_by_chance))

    @property
    def is_significant(self) -> bool:
        return self.low > 0 and self.deflated >= 1 - LEVEL

    def in_words(self, bars_per_year: float | None) -> str:
        unit, spec = ("", ".2f") if bars_per_year else (" for one bar", ".3f")
        sharpe, low, high = (format(x * math.sqrt(bars_per_year or 1), spec) for x in self[:3])
        return (
            f"Sharpe ratio{unit} is {sharpe}, with a {1 - 2 * LEVEL:.0%} interval of {low} to "
            f"{high}, and the deflated confidence in it is {self.deflated:.1%}."
        )


def judge(record: Record, trials: Trials) -> Verdict:
    """Finds an edge only if both the timing and the profit after costs are significant.

    The timing is tested without the suspect bars, and the profit both with and without them.
    """
    returns, per_year = record.excess_returns, record.bars_per_year
    if not record.column("order_size").any():
        return Verdict(False, "No edge: the agent never traded.")
    if record.is_ruined:
        return Verdict(False, "No edge: the account was ruined.")
    if len(returns) < _FEWEST_BARS:
        return Verdict(
            False, f"No verdict: {len(returns)} bars are too few to tell skill from luck."
        )
    if performance.sharpe_ratio(returns, 1) is None:
        return Verdict(False, "No edge: the equity never moved.")
    rng = np.random.default_rng(0)
    timing = assess_timing(record, trials.best_by_chance, _DRAWS, rng)
    profit, has_gained = _Profit.of(returns, trials, rng), gain_over_cash(record) > 0
    is_timed, is_profitable = timing.p_value <= LEVEL, has_gained and profit.is_significant

    sentence, edge = _sentence(is_timed, is_profitable, record), is_timed and is_profitable
    evidence = [
        f"It beat {timing.random_beaten:.1%} of random policies with the same exposure and "
        f"turnover, and its timing has a p-value of {timing.p_value:.3f}.",
        f"Its {profit.in_words(per_year)}",
        str(trials),
    ]
    if profit.sharpe > 0 and not has_gained:
        evidence += ["The ratio is positive because it averages returns, which compound to a loss."]
    if is_profitable and not np.array_equal(sound := sound_returns(record), returns):
        without = _Profit.of(sound, trials, rng)
        evidence += [f"Without the suspect prices, its {without.in_words(per_year)}"]
        if not (without.is_significant and np.log1p(sound.clip(-0.99)).sum() > 0):
            sentence, edge = "No edge: the profit rests on suspect prices.", False
    return Verdict(
        edge=bool(edge),
        sentence=sentence,
        evidence=" ".join(evidence),
        random_beaten=timing.random_beaten,
        timing_p_value=timing.p_value,
        sharpe_low=per_year and profit.low * math.sqrt(per_year),
        sharpe_high=per_year and profit.high * math.sqrt(per_year),
        deflated_sharpe=profit.deflated,
    )


def _sentence(is_timed: bool, is_profitable: bool, record: Record) -> str:
    if is_timed and is_profitable:
        return f"Edge: this result is distinguishable from luck, at the {LEVEL:.0%} level."
    if is_profitable:
        return "No edge: the profit is not distinguishable from that of trading at random times."
    if gain_over_cash(record) > 0:
        return "No edge: this profit is not distinguishable from luck."
    loss = "lost money" if record.equity[-1] < record.equity[0] else "earned less than cash"
    if is_timed:
        after = " after costs" if has_costs(record.all_rules) else ""
        return f"No edge: the agent's timing beat luck, but it {loss}{after}."
    return f"No edge: the agent {loss}, and its timing is not distinguishable from luck."
