"""Prepares the series that the report draws in the browser, where they can be zoomed."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.trading.backtest import breakdown
from envs.trading.env import performance
from envs.trading.env.chart import thin
from envs.trading.env.record import Record

_MOST_POINTS = 3000
_COLOURS = ("#1f77b4", "#8a8f98", "#e08a1e", "#8c5fbf", "#2a9d6f", "#c2528b", "#8c6d31")


def time_charts(record: Record, baselines: Mapping[str, Record], subject: str) -> dict[str, Any]:
    """Returns plain data. A long series keeps the bars of the equity's local extremes."""
    bars, _ = thin(np.arange(len(record.times)), record.equity, _MOST_POINTS)

    def chart(title: str, lines: Mapping[str, np.ndarray], **options: Any) -> dict[str, Any]:
        digits = options.setdefault("digits", 3)
        drawn = [
            {
                "name": name,
                "colour": colour,
                "values": _rounded(values[bars.clip(max=len(values) - 1)], digits),
            }
            for (name, values), colour in zip(lines.items(), itertools.cycle(_COLOURS))
        ]
        return {"title": title, "lines": drawn, "height": 140, "zero": True} | options

    curves = {subject: record.equity} | {name: own.equity for name, own in baselines.items()}
    values, weights = np.concatenate(list(curves.values())), breakdown.weights(record).to_numpy()
    exposures = {"net": weights.sum(axis=1)}
    if record.is_portfolio:
        exposures["gross"] = np.abs(weights).sum(axis=1)
    rolling = f"Sharpe ratio of the last {breakdown.rolling_bars(record):,} bars"
    rolling += "" if record.bars_per_year else ", for one bar"
    charts = [
        chart(
            "Equity",
            curves,
            height=260,
            digits=7,
            zero=False,
            log=bool(values.max() > 30 * values.min() > 0),
        ),
        chart("Drawdown", {subject: -performance.drawdowns(record.equity)}, percent=True),
        chart(rolling, {subject: breakdown.rolling_sharpe(record)}),
        chart("Exposure, as a share of equity", exposures, percent=True),
    ]
    return {"times": record.times[bars].astype("M8[s]").astype(int).tolist(), "charts": charts}


def _rounded(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values]
