"""Renders the report: one page that needs no network, whose size does not grow with the data."""

import base64
import calendar
import io
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from envs.trading.backtest.figures import labelled, number, period
from envs.trading.backtest.verdict import Verdict
from envs.trading.env.chart import plot_trading, thin
from envs.trading.env.record import Record

_MOST_PRICE_CHARTS = 8
_STYLE: Any = {
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 7),
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.xmargin": 0.01,
    "font.size": 9.5,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.hashsalt": "",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(labelled=labelled, number=number, period=period)


def render(
    title: str,
    record: Record,
    figures: Mapping[str, Any],
    verdict: Verdict,
    equity: pd.DataFrame,
    costs: pd.DataFrame,
    folds: pd.DataFrame | None,
) -> str:
    """Returns an HTML fragment, whose styles affect nothing around it in a notebook."""
    with rc_context(_STYLE):
        months = monthly_returns(equity["equity"])
        return _TEMPLATES.get_template("report.html").render(
            title=title,
            figures=figures,
            verdict=verdict,
            bars_per_year=record.bars_per_year,
            is_under_a_year=figures["bars"] < record.bars_per_year and not record.is_ruined,
            equity_chart=_equity_chart(equity, folds),
            drawdown_chart=_drawdown_chart(equity),
            price_charts=[
                (name, *_price_chart(record, k))
                for k, name in enumerate(record.names[:_MOST_PRICE_CHARTS])
            ],
            unshown=record.names[_MOST_PRICE_CHARTS:],
            month_names=calendar.month_abbr[1:],
            months=months,
            largest_month=np.nanmax(np.abs(months.to_numpy()[:, :12])) or 1,
            cost_chart=_cost_chart(costs, record.rules.fee_rate),
            cost=record.rules.fee_rate,
            folds=folds,
        )


def as_page(title: str, fragment: str) -> str:
    return _TEMPLATES.get_template("page.html").render(title=title, fragment=fragment)


def monthly_returns(equity: pd.Series) -> pd.DataFrame:
    """Returns a row for each year: its twelve months, and then the whole of it."""

    def returns_by(*keys: Any) -> pd.Series:
        ends = traded.groupby(list(keys)).last()
        return ends / ends.shift(fill_value=equity.iloc[0]) - 1

    traded = equity.iloc[1:]
    months = returns_by(traded.index.year, traded.index.month).unstack()
    return months.reindex(columns=range(1, 13)).assign(year=returns_by(traded.index.year))


def _equity_chart(equity: pd.DataFrame, folds: pd.DataFrame | None) -> str:
    axes, times = _new_axes(2.9), equity.index.to_numpy()
    axes.plot(
        *thin(times, equity["buy_and_hold"].to_numpy()), color="0.75", lw=2.2, label="buy and hold"
    )
    axes.plot(*thin(times, equity["equity"].to_numpy()), color="tab:blue", label="agent")
    for index, start in enumerate([] if folds is None else folds["test_start"].iloc[1:]):
        axes.axvline(start, color="0.3", ls=":", lw=0.8, label=None if index else "new fold")
    values = equity[["equity", "buy_and_hold"]].to_numpy()
    if values.max() > 30 * values.min() > 0:
        axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.7g}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.97), ncols=3, reverse=True)
    return _as_url(axes)


def _drawdown_chart(equity: pd.DataFrame) -> str:
    axes = _new_axes(1.7)
    times, depths = thin(equity.index.to_numpy(), -equity["drawdown"].to_numpy())
    axes.fill_between(times, depths, color="tab:red", alpha=0.5, linewidth=0)
    axes.set_ylim(min(1.05 * depths.min(), -1e-3), 0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _as_url(axes)


def _price_chart(record: Record, k: int) -> tuple[str, int]:
    axes = _new_axes(2.2 if record.is_portfolio else 2.9)
    every = plot_trading(axes, record, k, record.times)
    return _as_url(axes), every


def _cost_chart(costs: pd.DataFrame, actual: float) -> str:
    axes, returns = _new_axes(2.2, bottom=0.48), costs["total_return"]
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.plot(1e4 * costs.index, returns, marker=".")
    axes.plot(1e4 * actual, returns[actual], "o", color="tab:orange", label="as tested")
    axes.set_xlabel("commission and half the spread, in basis points of each fill")
    axes.yaxis.set_major_formatter(lambda value, _: number(100 * value, ",.6g") + "%")
    axes.legend(loc="upper right")
    return _as_url(axes)


def _new_axes(height: float, bottom: float = 0.28) -> Axes:
    """Returns axes with fixed margins, so that the charts' times line up."""
    figure = Figure(figsize=(9, height))
    return figure.add_axes((0.085, bottom / height, 0.9, 1 - (bottom + 0.25) / height))


def _as_url(axes: Any) -> str:
    if isinstance(locator := axes.xaxis.get_major_locator(), AutoDateLocator):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
