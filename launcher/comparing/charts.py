"""Draws a ranking's charts, as data URLs. The page holds their legend."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from launcher.comparing.groups import Group
from launcher.comparing.traces import Axis

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7"),
    *("#e69f00", "#56b4e9", "#6f4c9b", "#444444"),
)
_TITLES = {"env_steps": "environment steps", "training_secs": "seconds of training"}


def curves_chart(groups: Sequence[Group], axis: Axis, metric: str) -> str:
    """Draws each group's curve and interval, over a thin line for each of its runs."""
    axes = _new_axes(3.1)
    for group, colour in zip(groups, COLOURS, strict=False):
        for run in (run for run in group.runs if len(run.trace)):
            x, y = run.trace.curve(axis)
            style = "." if len(x) == 1 else "-" if run in group.scored else "--"
            axes.plot(x, y, style, color=colour, linewidth=0.7, alpha=0.45)
    axes.set_ylim(axes.get_ylim())  # the runs set the scale, since an interval may be very wide
    for group, colour in zip(groups, COLOURS, strict=False):
        x, centre, low, high = group.curve(axis)
        axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
        axes.plot(x, centre, "o" if len(x) == 1 else "-", color=colour, linewidth=2)
    axes.set_ylabel(metric, parse_math=False)
    axes.set(xlabel=_TITLES[axis], xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "env_steps" else "{x:,g}")
    return _as_url(axes)


def scores_chart(groups: Sequence[Group]) -> str:
    """Draws a row for each group: its seeds' scores, their interquartile mean and its interval."""
    drawn = list(zip(groups, COLOURS, strict=False))
    axes = _new_axes(0.7 + 0.32 * len(drawn))
    for row, (group, colour) in enumerate(drawn, 1):
        centre, low, high = group.estimate
        axes.plot([low, high], [row, row], color=colour, alpha=0.25, lw=10, solid_capstyle="butt")
        axes.plot(group.scores, np.full(len(group.scores), row), "o", color=colour, markersize=4)
        axes.plot(centre, row, "|", color="black", markersize=14, markeredgewidth=1.5)
    axes.set(yticks=range(1, len(drawn) + 1), ylim=(len(drawn) + 0.6, 0.4), ylabel="group")
    axes.grid(visible=False, axis="y")
    return _as_url(axes)


def _new_axes(height: float) -> Axes:
    axes = Figure(figsize=(4.4, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(nbins=6)
    axes.grid(alpha=0.25)
    return axes


def _as_url(axes: Any) -> str:
    # Not SVG, whose size would grow with the number of runs.
    axes.figure.savefig(picture := io.BytesIO(), format="png", dpi=200)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
