"""Shows a comparison as text, and as a page that needs no network and runs no script."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from launcher.comparing import statistics
from launcher.comparing.groups import Group, Ranking
from launcher.comparing.settings import shown
from launcher.comparing.traces import Axis

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
_MOST_SCORES = 10  # in a row of text
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7"),
    *("#e69f00", "#56b4e9", "#6f4c9b", "#444444"),
)
_TITLES = {"env_steps": "environment steps", "training_secs": "seconds of training"}


def as_html(rankings: Sequence[Ranking], metric: str, notes: Sequence[str]) -> str:
    """Returns an HTML fragment, whose styles affect nothing around it in a notebook."""
    return _TEMPLATES.get_template("comparison.html").render(
        rankings=rankings,
        metric=metric,
        notes=notes,
        colours=_COLOURS,
        curves_chart=_curves_chart,
        scores_chart=_scores_chart,
        number=_number,
        span=_span,
        steps=_steps,
        shown=shown,
        improvement=statistics.probability_of_improvement,
        improvement_interval=statistics.improvement_interval,
    )


def as_page(fragment: str) -> str:
    return _TEMPLATES.get_template("page.html").render(fragment=fragment)


def as_text(ranking: Ranking, metric: str) -> str:
    """Returns a ranking's table, its verdict and its notes."""
    rows = [["group", "seeds", "steps", "IQM", "95% interval", "P(first is higher)", "scores"]]
    for group in ranking.scored:
        (centre, *ends), first = group.estimate, ranking.scored[0]
        chance = statistics.probability_of_improvement(first.scores, group.scores)
        scores = " ".join(map(_number, group.scores[:_MOST_SCORES]))
        rows.append(
            [
                *(group.label, str(len(group.scores)), _steps(group), _number(centre)),
                _span(*ends),
                "" if group is first else f"{chance:.2f}",
                scores + (" …" if len(group.scores) > _MOST_SCORES else ""),
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    table = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join(
        [f"{ranking.environment}: {metric}", *table, "", ranking.verdict, *ranking.notes]
    )


def _number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _span(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{_number(low)} to {_number(high)}"


def _steps(group: Group) -> str:
    lengths = sorted(run.env_steps for run in group.scored)
    if not lengths:
        return ""
    shortest, longest = lengths[0], lengths[-1]
    return f"{shortest:,}" if longest < 1.05 * shortest else f"{shortest:,} to {longest:,}"


def _curves_chart(groups: Sequence[Group], axis: Axis, metric: str) -> str:
    """Draws each group's curve and interval, over a thin line for each of its runs."""
    axes = _new_axes(3.1)
    for group, colour in zip(groups, _COLOURS, strict=False):
        for run in (run for run in group.runs if len(run.trace)):
            x, y = run.trace.curve(axis)
            style = "." if len(x) == 1 else "-" if run in group.scored else "--"
            axes.plot(x, y, style, color=colour, linewidth=0.7, alpha=0.45)
    axes.set_ylim(axes.get_ylim())  # the runs set the scale, since an interval may be very wide
    for group, colour in zip(groups, _COLOURS, strict=False):
        x, centre, low, high = group.curve(axis)
        axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
        axes.plot(x, centre, "o" if len(x) == 1 else "-", color=colour, linewidth=2)
    axes.set_ylabel(metric, parse_math=False)
    axes.set(xlabel=_TITLES[axis], xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "env_steps" else "{x:,g}")
    return _as_url(axes)


def _scores_chart(groups: Sequence[Group]) -> str:
    """Draws a row for each group: its seeds' scores, their interquartile mean and its interval."""
    drawn = list(zip(groups, _COLOURS, strict=False))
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
