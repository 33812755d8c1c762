"""Renders the report: one page that needs no network, whose size does not grow with the data."""

import base64
import calendar
import hashlib
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import rc_context

from envs.trading.backtest import breakdown, pictures
from envs.trading.backtest.baselines import MOMENTUM_BARS, REBALANCE_STEPS
from envs.trading.backtest.figures import compared_rows, labelled, note_on_years, number, period
from envs.trading.backtest.time_charts import time_charts
from envs.trading.backtest.verdict import Verdict
from envs.trading.env.record import Record

_MOST_PRICE_CHARTS = 4
_MOST_ROWS = 20  # of a table of instruments or trades
_SCRIPT = resources.files(__package__).joinpath("templates/zoom.js").read_text("utf-8")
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
    baselines: Mapping[str, Record],
    features: pd.DataFrame | None,
) -> str:
    """Returns an HTML fragment, whose styles affect nothing around it in a notebook."""
    months, charts = (
        breakdown.monthly_returns(equity["equity"]),
        time_charts(record, baselines, figures["subject"]),
    )
    contributions = breakdown.contributions(record)
    largest = contributions["profit"].abs().nlargest(_MOST_PRICE_CHARTS).index
    trades = record.trades().sort_values("profit", ascending=False, kind="stable")
    with rc_context(pictures.STYLE):
        return _TEMPLATES.get_template("report.html").render(
            title=title,
            figures=figures,
            verdict=verdict,
            record=record,
            note_on_years=note_on_years(figures),
            compared=compared_rows(figures),
            member_sharpes=[own["sharpe"] or 0 for own in figures["members"].values()],
            momentum_bars=MOMENTUM_BARS,
            rebalance_steps=REBALANCE_STEPS,
            charts=charts["charts"],
            charts_json=json.dumps(charts, separators=(",", ":")),
            script=_SCRIPT,
            equity_chart=pictures.equity_chart(equity, folds, figures["subject"]),
            weights_chart=record.is_portfolio and pictures.weights_chart(breakdown.weights(record)),
            price_charts=[
                (name, *pictures.price_chart(record, record.names.index(name))) for name in largest
            ],
            contributions=_first_and_last(contributions),
            trades=_first_and_last(trades),
            trade_count=len(trades),
            month_names=calendar.month_abbr[1:],
            months=months,
            largest_month=np.nanmax(np.abs(months.to_numpy()[:, :12])) or 1,
            cost_chart=pictures.cost_chart(costs, record.mean_fee_rate),
            folds=folds,
            features=features,
        )


def as_page(title: str, fragment: str) -> str:
    """Returns a whole page, which may fetch nothing and may run only its own script."""
    script_hash = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    template = _TEMPLATES.get_template("page.html")
    return template.render(title=title, fragment=fragment, script_hash=script_hash)


def _first_and_last(table: pd.DataFrame) -> pd.DataFrame:
    half = _MOST_ROWS // 2
    return table if len(table) <= _MOST_ROWS else pd.concat([table[:half], table[-half:]])
