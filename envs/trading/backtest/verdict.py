"""Tests whether a result differs from chance. docs/backtests.md gives the method."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from envs.trading.backtest import luck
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

    @property
    def count(self) -> int:
        return self.searched + self.rivals

    def __str__(self) -> str:
        if self.looks == 1:
            looks = "this is the first look at this test data"
        else:
            agents = f"{self.rivals + 1} sets of decisions" if self.rivals else "the same decisions"
            looks = f"this test data has been looked at {self.looks} times, with {agents}"
        searched = f"the agent was chosen from {self.searched}, and " if self.searched > 1 else ""
        trials = "trials" if self.count > 1 else "trial"
        return f"That allows for {self.count} {trials}: {searched}{looks}."


@dataclass(frozen=True)
class Verdict:
    """Holds whether a result is significant, and the evidence."""

    edge: bool
    sentence: str
    evidence: str = ""
    random_beaten: float | None = None  # the share of random policies that did worse
    sharpe_low: float | None = None  # a 90% interval, so that each end is at the verdict's level
    sharpe_high: float | None = None
    deflated_sharpe: float | None = None  # the confidence that it beats the best trial by chance

    def __str__(self) -> str:
        return f"{self.sentence} {self.evidence}".strip()

    def summary(self) -> dict[str, Any]:
        figures = {k: v for k, v in vars(self).items() if k not in ("sentence", "evidence")}
        return {"verdict": str(self)} | figures


def judge(record: Record, trials: Trials) -> Verdict:
    returns = performance.bar_returns(record.equity)
    sharpe = performance.sharpe_ratio(returns, 1)
    if not record.column("order_size").any():
        return Verdict(False, "No edge: the agent never traded.")
    if len(returns) < _FEWEST_BARS:
        return Verdict(
            False, f"No verdict: {len(returns)} bars are too few to tell skill from luck."
        )
    if sharpe is None:
        return Verdict(False, "No edge: the equity never moved.")
    rng, best_by_chance = np.random.default_rng(0), luck.expected_best(trials.count)

    weights, moves = _exposures(record)
    gross = float((weights * moves).sum())
    randoms = luck.random_timings(weights, moves, _DRAWS, rng)
    to_beat = randoms + 1e-9 * np.abs(randoms).max()  # a tie is no win
    beaten = float((gross > to_beat).mean())
    as_good = np.count_nonzero(gross <= to_beat + best_by_chance * randoms.std())
    is_timed = (1 + as_good) / (1 + _DRAWS) <= LEVEL

    resampled = luck.resampled_sharpes(returns, _DRAWS, rng)
    yearly = math.sqrt(record.bars_per_year)
    low, high = (np.quantile(resampled, [LEVEL, 1 - LEVEL]) * yearly).tolist()
    # A few lucky bars resample to a narrow spread, so it is never less than that of pure noise.
    error = max(float(resampled.std()), len(returns) ** -0.5)
    deflated = NormalDist().cdf(sharpe / error - best_by_chance)
    is_profitable = low > 0 and deflated >= 1 - LEVEL and record.equity[-1] > record.equity[0]

    if is_timed and is_profitable:
        sentence = f"Edge: this result is distinguishable from luck, at the {LEVEL:.0%} level."
    elif is_profitable:
        sentence = (
            "No edge: the profit is not distinguishable from that of trading at random times."
        )
    elif record.equity[-1] > record.equity[0]:
        sentence = "No edge: this profit is not distinguishable from luck."
    elif is_timed:
        sentence = "No edge: the agent's timing beat luck, but it lost money after costs."
    else:
        sentence = "No edge: the agent lost money, and its timing is not distinguishable from luck."
    evidence = (
        f"It beat {beaten:.1%} of random policies with the same exposure and turnover. Its Sharpe "
        f"ratio is {sharpe * yearly:.2f}, with a {1 - 2 * LEVEL:.0%} interval of {low:.2f} to "
        f"{high:.2f}, and the deflated confidence in it is {deflated:.1%}. {trials}"
    )
    edge = bool(is_timed and is_profitable)
    return Verdict(edge, sentence, evidence, beaten, low, high, deflated)


def _exposures(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Returns [T, K]: the shares of equity held from each open to the next, and the moves between
    them.
    """
    opens = record.bars[1:, :, 0]
    held = (record.column("position") - record.column("exit_size"))[1:]
    moves = np.vstack([opens[1:], record.closes[-1]]) / opens - 1
    return held * opens / record.equity[:-1, np.newaxis], moves
