"""Draws the report's still pictures, as data URLs."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from envs.trading.backtest.figures import number
from envs.trading.env.chart import plot_trading, thin
from envs.trading.env.record import Record

_MOST_STRETCHES = 400
_MOST_LABELS = 20
STYLE: Any = {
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


def equity_chart(equity: pd.DataFrame, folds: pd.DataFrame | None, subject: str) -> str:
    axes, times = _new_axes(2.9), equity.index.to_numpy()
    axes.plot(
        *thin(times, equity["buy_and_hold"].to_numpy()), color="0.75", lw=2.2, label="buy and hold"
    )
    axes.plot(*thin(times, equity["equity"].to_numpy()), color="tab:blue", label=subject)
    for index, start in enumerate([] if folds is None else folds["test_start"].iloc[1:]):
        axes.axvline(start, color="0.3", ls=":", lw=0.8, label=None if index else "new fold")
    values = equity[["equity", "buy_and_hold"]].to_numpy()
    if values.max() > 30 * values.min() > 0:
        axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.7g}")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.97), ncols=3, reverse=True)
    return _as_url(axes)


def price_chart(record: Record, k: int) -> tuple[str, int]:
    axes = _new_axes(2.2 if record.is_portfolio else 2.9)
    every = plot_trading(axes, record, k, record.times)
    return _as_url(axes), every


def cost_chart(costs: pd.DataFrame, actual: float) -> str:
    axes, returns = _new_axes(2.2, bottom=0.48), costs["total_return"]
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.plot(1e4 * costs.index, returns, marker=".")
    axes.plot(1e4 * actual, returns[actual], "o", color="tab:orange", label="as tested")
    axes.set_xlabel("commission, half the spread and impact, in basis points of each fill")
    axes.yaxis.set_major_formatter(lambda value, _: number(100 * value, ",.6g") + "%")
    axes.legend(loc="upper right")
    return _as_url(axes)


def weights_chart(weights: pd.DataFrame) -> str:
    """Draws a row for each instrument, averaged over stretches of time if there are many bars."""
    stretches = np.arange(len(weights)) * min(len(weights), _MOST_STRETCHES) // len(weights)
    means = weights.groupby(stretches).mean().to_numpy().T
    largest, count = np.abs(weights.to_numpy()).max() or 1e-3, len(means)
    axes = _new_axes(min(4.0, 1.2 + 0.16 * count))
    extent = (*date2num(weights.index[[0, -1]]), count - 0.5, -0.5)
    options: Any = {"aspect": "auto", "interpolation": "none", "extent": extent}
    # Beyond the usual weights the scale is logarithmic, or one large weight would fade the rest.
    usual = max(float(np.quantile(np.abs(means), 0.9)), largest / 100)
    scale = AsinhNorm(usual, -largest, largest)
    image = axes.imshow(means, "RdBu", scale, **options)
    labelled = range(0, count, -(-count // _MOST_LABELS))
    axes.set_yticks(labelled, [weights.columns[k][:8] for k in labelled], parse_math=False)
    axes.xaxis_date()
    axes.grid(visible=False)
    ticks = scale.inverse(np.linspace(0, 1, 5))
    axes.figure.colorbar(image, ticks=ticks, format="{x:.1%}", fraction=0.09, pad=0.01, aspect=12)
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
