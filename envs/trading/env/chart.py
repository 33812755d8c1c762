"""Draws a picture of an episode."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from envs.trading.env.record import Record

_MAX_POINTS = 2000
_MAX_MARKS = 300


def draw(record: Record) -> np.ndarray:
    """Returns price with fills, position and equity, as RGB.

    The axis counts bars, which hides weekends.
    """
    bars = np.arange(len(record.times))
    figure = Figure(figsize=(9, 5.5), dpi=100, layout="constrained")
    price, position, equity = figure.subplots(3, sharex=True, height_ratios=[3, 1, 2])

    for k in range(len(record.names)):
        unit = record.closes[0, k] if record.is_portfolio else 1.0  # to share one axis
        plot_trading(price, record, k, bars, unit, f"C{k}" if record.is_portfolio else "0.35")
        held = thin(bars, record.column("position")[:, k] * unit)
        position.fill_between(*held, step="pre", alpha=0.6)
    equity.plot(*thin(bars, record.equity), color="tab:blue")
    equity.axhline(record.equity[0], color="0.7", linewidth=0.8)

    first, last = map(pd.Timestamp, record.times[[0, -1]])
    change = record.equity[-1] / record.equity[0] - 1
    price.set_title(f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}: {change:+.2%}", loc="left")
    equity.set_xlabel("bar")
    for axes, label in ((price, "price"), (position, "position"), (equity, "equity")):
        axes.set_ylabel(label)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def plot_trading(
    axes: Axes, record: Record, k: int, x: np.ndarray, unit: float = 1.0, colour: str = "0.35"
) -> int:
    """Plots one instrument's closes and fills.

    Returns n, if there is room for only every nth fill.
    """
    axes.plot(*thin(x, record.closes[:, k] / unit), color=colour, linewidth=1)
    sizes = {kind: record.column(f"{kind}_size")[:, k] for kind in ("order", "exit")}
    every = 1 + int(sum(map(np.count_nonzero, sizes.values()))) // _MAX_MARKS
    for kind, size in sizes.items():
        for side, marker, tint in ((1, "^", "tab:green"), (-1, "v", "tab:red")):
            filled = np.flatnonzero(side * size > 0)[::every]
            # The line joins closes. An order fills at its bar's open, which is the close before.
            at = x[filled - 1 if kind == "order" else filled]
            prices = record.column(f"{kind}_price")[filled, k] / unit
            axes.scatter(at, prices, 18, tint, marker=marker, linewidths=0, zorder=3)
    return every


def thin(x: np.ndarray, y: np.ndarray, most: int = _MAX_POINTS) -> tuple[np.ndarray, np.ndarray]:
    """Keeps each stretch's highest and lowest point, so that no spike is lost."""
    if len(y) <= most:
        return x, y
    width = -(-2 * len(y) // most)
    stretches = np.pad(y, (0, -len(y) % width), "edge").reshape(-1, width)
    starts = np.arange(0, len(y), width)
    extremes = [starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]
    kept = np.unique(np.concatenate([[0, len(y) - 1], *extremes]))
    return x[kept], y[kept]
