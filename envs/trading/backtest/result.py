"""Holds a backtest's result, and the files that it is kept in."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from envs.tables.writing import as_csv
from envs.trading.backtest import breakdown, report
from envs.trading.backtest.baselines import run_baselines
from envs.trading.backtest.benchmark import against_benchmark, against_factors
from envs.trading.backtest.comparison import Comparisons, comparison_in_words, lost_to
from envs.trading.backtest.costs import as_costs_rise, break_even_cost, gain_over_cash, has_costs
from envs.trading.backtest.figures import as_text, capitalised
from envs.trading.backtest.playing import BacktestRun
from envs.trading.backtest.terms import terms_in_words
from envs.trading.backtest.verdict import Trials, Verdict, judge
from envs.trading.data.doubts import Doubt, how_to_vouch, untrusted
from envs.trading.env import performance
from envs.trading.env.record import Record

_AUDIT_TOLERANCE = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """Holds a backtest's tables and figures. In a notebook, it displays itself as the report.

    Each key of `summary()` is also an attribute, such as `sharpe` or `verdict`.

    Attributes:
        equity: by time: `equity`, `buy_and_hold` (equal sums, without costs), `drawdown`, and each
            instrument's `position` and `close`.
        trades: a row from the opening of a position to its close or reversal: `opened`, `closed`,
            `side`, `size`, `entry_price`, `exit_price`, `fees`, and `profit` (after fees, before
            interest and cash dividends).
        costs: the same decisions' total return, by the cost of a fill.
        folds: a row for each fold of a walk-forward test, or None.
        directory: the folder of the report and the tables.
        weights: by time: each position's share of the equity.
        contributions: by instrument: `profit` after fees and with dividends, that profit as a
            `return`, `fees`, `dividends` and `mean_weight`.
        monthly_returns: by year: the return of each month and of the whole year.
        features: by feature: the `sharpe` and `total_return` with it held at its mean, the
            `sharpe_lost` by that, and the `effect` on a weight of one standard deviation. Or None.
    """

    equity: pd.DataFrame
    trades: pd.DataFrame
    costs: pd.DataFrame
    folds: pd.DataFrame | None
    directory: Path
    _figures: dict[str, Any] = field(default_factory=dict)
    _html: str = ""
    _title: str = ""
    weights: pd.DataFrame = field(default_factory=pd.DataFrame)
    contributions: pd.DataFrame = field(default_factory=pd.DataFrame)
    monthly_returns: pd.DataFrame = field(default_factory=pd.DataFrame)
    features: pd.DataFrame | None = None

    @property
    def report(self) -> Path:
        """The path of `report.html`."""
        return self.directory / "report.html"

    def summary(self) -> dict[str, Any]:
        """Returns the [figures](backtests.md#figures), with None for one that is undefined."""
        return dict(self._figures)

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Yields the name and content of each file that belongs in `directory`."""
        yield "equity.csv", as_csv(self.equity.reset_index())
        yield "trades.csv", as_csv(self.trades)
        if len(self.contributions) > 1:
            yield "contributions.csv", as_csv(self.contributions.reset_index())
        if self.folds is not None:
            yield "folds.csv", as_csv(self.folds.reset_index())
        if self.features is not None:
            yield "features.csv", as_csv(self.features.reset_index())
        yield "summary.json", json.dumps(self._figures, indent=2, allow_nan=False).encode() + b"\n"
        yield self.report.name, report.as_page(self._title, self._html).encode()

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_figures", ()):
            raise AttributeError(f"a backtest has no {name!r}")
        return self._figures[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._figures]

    def __repr__(self) -> str:
        return as_text(self._figures)

    def _repr_html_(self) -> str:
        return self._html


def conclude(
    played: BacktestRun,
    directory: Path,
    *,
    title: str,
    trials: Trials,
    notes: Sequence[str] = (),
    is_in_sample: bool = False,
    folds: pd.DataFrame | None = None,
    comparisons: Comparisons | None = None,
    subject: str = "agent",
) -> Backtest:
    """Audits and judges a backtest, and renders its report. The caller writes the files."""
    record, others = played.record, comparisons or Comparisons()
    with ThreadPoolExecutor(1) as pool:  # the audit runs Python, and the replays compiled code
        at_other_costs = pool.submit(_at_other_costs, played)
        difference = played.audit()
    break_even, costs = at_other_costs.result()
    objections = _objections(played, difference, is_in_sample, is_series=folds is not None)
    verdict = _verdict(played, trials, objections).about(subject)
    relative = against_benchmark(record, others.benchmark, trials)
    if verdict.random_beaten is not None:
        verdict = replace(verdict, against_benchmark=relative["against_benchmark"])
    factors = None if others.factors is None else against_factors(record, others.factors)
    if others.factors is not None and not factors:
        notes = [*notes, "The factors share too few periods with the test, or repeat each other."]
    if others.benchmark is not None and relative["beta"] is None:
        notes = [*notes, "The benchmark shares too few periods with the test."]
    is_before_costs = not has_costs(record.all_rules)
    if is_before_costs and (verdict.random_beaten is not None or gain_over_cash(record) > 0):
        verdict = verdict.before_costs(break_even)
    default_fill = None
    if played.settings.fill == "close":
        default_fill = played.replay(fill="next_open").main_figures()
        verdict = verdict.filled_at_closes(default_fill)
    equity = record.table("position", "close")
    equity.insert(1, "buy_and_hold", breakdown.buy_and_hold(record))
    equity.insert(2, "drawdown", performance.drawdowns(record.equity))
    baselines = run_baselines(played, others.targets, others.weights)
    figures = {
        "start": equity.index[0].isoformat(),
        "end": equity.index[-1].isoformat(),
        "bars": len(equity) - 1,
        "bars_per_year": record.bars_per_year,
        **record.summary(),
        **breakdown.positions_in_figures(record),
        **relative,
        "factors": factors,
        "subject": subject,
        "terms": terms_in_words(played),
        "default_fill": default_fill,
        "buy_and_hold_return": float(equity["buy_and_hold"].iloc[-1] / record.equity[0] - 1),
        "before_costs": is_before_costs,
        "break_even_cost": break_even,
        "rejected_orders": played.rejected_orders,
        "audit_difference": difference,
        "audited_bars": played.audited_bars,
        **verdict.summary(),
        **_compared(played, baselines, others, subject),
        "trials": trials.count,
        "looks": trials.looks,
        "warnings": [*_unanswered(notes, played), *_warnings_of(played, difference)],
        "policy_seconds": played.policy_seconds,
        "report": os.fspath(directory / "report.html"),
    }
    trades = record.trades()
    html = report.render(
        title, record, figures, verdict, equity, costs, folds, baselines, others.features
    )
    tables: dict[str, Any] = {
        "weights": breakdown.weights(record),
        "contributions": breakdown.contributions(record),
        "monthly_returns": breakdown.monthly_returns(equity["equity"]),
        "features": others.features,
    }
    return Backtest(equity, trades, costs, folds, directory, figures, html, title, **tables)


def _at_other_costs(played: BacktestRun) -> tuple[float | None, pd.DataFrame]:
    break_even = break_even_cost(played)
    return break_even, as_costs_rise(played, break_even)


def _objections(
    played: BacktestRun, audit_difference: float, is_in_sample: bool, *, is_series: bool
) -> list[str]:
    """Lists the reasons why the result cannot be judged, each as a sentence."""
    objections, trusted = [], played.settings.trusted_features
    if is_in_sample:
        objections.append("the agent was trained or chosen on these prices, or on ones like them.")
    if not audit_difference <= _AUDIT_TOLERANCE:
        objections.append("the audit on backtrader does not confirm the equity.")
    if doubts := untrusted(played.data.doubts, trusted):
        objections += [f"the {doubt}." for doubt in doubts]
        objections.append(how_to_vouch(doubts, trusted, is_series=is_series))
    return objections


def _verdict(played: BacktestRun, trials: Trials, objections: Sequence[str]) -> Verdict:
    if objections and not played.record.is_ruined:
        first, *others = objections
        return Verdict(False, f"No verdict: {first}", " ".join(map(capitalised, others)))
    verdict = judge(played.record, trials)
    if verdict.edge and (vouched := untrusted(played.data.doubts, trusted=())):
        names = ", ".join(doubt.name for doubt in vouched)
        return verdict.adding(f"It rests on your word for {names}, in trusted_features.")
    return verdict


def _compared(
    played: BacktestRun, baselines: Mapping[str, Record], others: Comparisons, subject: str
) -> dict[str, Any]:
    of_baselines = {name: record.main_figures() for name, record in baselines.items()}
    winners = lost_to(played.record, baselines)
    training = None
    if others.training:
        first, last = (pd.Timestamp(others.training.times[end]).isoformat() for end in (0, -1))
        training = {"start": first, "end": last} | others.training.main_figures()
    return {
        "baselines": of_baselines,
        "lost_to": winners,
        "comparison": comparison_in_words(winners, len(baselines), subject),
        "one_bar_later": played.replay(delay=played.settings.delay + 1).main_figures(),
        "training": training,
        "members": {name: record.main_figures() for name, record in others.members.items()},
    }


def _unanswered(notes: Sequence[str], played: BacktestRun) -> list[str]:
    """Leaves out the warnings about features that the user has since vouched for."""
    doubts, trusted = (Doubt(*row) for row in played.data.doubts), played.settings.trusted_features
    answered = tuple(str(doubt) for doubt in doubts if doubt.is_among(trusted))
    return [note for note in notes if not note.startswith(answered)]


def _warnings_of(played: BacktestRun, audit_difference: float) -> list[str]:
    exposure = breakdown.weights(played.record).abs().sum(axis=1).max()
    troubles = {
        f"The positions drifted to {exposure:,.1f} times equity. rebalance_band limits that.": (
            exposure > 2 * played.settings.leverage and not played.record.is_ruined
        ),
        f"Orders cut down to max_volume_share: {played.capped_orders:,}.": played.capped_orders,
        "The account was ruined, which ended the backtest.": played.record.is_ruined,
        f"Refused orders: {played.rejected_orders:,}. For the last, {played.last_rejection}.": (
            played.rejected_orders
        ),
        f"backtrader's equity differs from ours by up to {audit_difference:.2g}.": (
            audit_difference > _AUDIT_TOLERANCE
        ),
    }
    return [text for text, happened in troubles.items() if happened]
