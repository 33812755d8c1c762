"""A picture of an episode."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from envs.trading.record import Record

_MAX_POINTS = 4000


def draw(record: Record) -> np.ndarray:
    """Price with fills, position and equity, as RGB. The axis counts bars, which hides weekends."""
    history = record.history.reset_index()
    thinned = history.iloc[:: max(1, len(history) // _MAX_POINTS)]
    figure = Figure(figsize=(9, 5.5), dpi=100, layout="constrained")
    price, position, equity = figure.subplots(3, sharex=True, height_ratios=[3, 1, 2])

    price.plot(thinned["close"], color="0.35", linewidth=1)
    # The line joins closes. An order fills at the bar's open, and a stop within the bar.
    for kind, before_close in (("order", 1), ("exit", 0.5)):
        for side, marker, colour in ((1, "^", "tab:green"), (-1, "v", "tab:red")):
            fills = history[f"{kind}_price"][side * history[f"{kind}_size"] > 0]
            fills = fills.iloc[:: max(1, len(fills) // _MAX_POINTS)]
            price.scatter(fills.index - before_close, fills, 22, colour, marker=marker, zorder=3)
    position.fill_between(thinned.index, thinned["position"], step="pre", alpha=0.6)
    equity.plot(thinned["equity"], color="tab:blue")
    equity.axhline(history["equity"].iloc[0], color="0.7", linewidth=0.8)

    first, last = history["time"].iloc[[0, -1]]
    change = history["equity"].iloc[-1] / history["equity"].iloc[0] - 1
    price.set_title(f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}: {change:+.2%}", loc="left")
    equity.set_xlabel("bar")
    for axes, label in ((price, "price"), (position, "position"), (equity, "equity")):
        axes.set_ylabel(label)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
