"""Shows a comparison as text, and as a page that needs no network and runs no script."""

import math
from collections.abc import Sequence

import jinja2

from launcher.comparing import charts, statistics
from launcher.comparing.groups import Group, Ranking
from launcher.comparing.settings import shown

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
_MOST_SCORES = 10  # in a row of text


def as_html(rankings: Sequence[Ranking], metric: str, notes: Sequence[str]) -> str:
    """Returns an HTML fragment, whose styles affect nothing around it in a notebook."""
    return _TEMPLATES.get_template("comparison.html").render(
        rankings=rankings,
        metric=metric,
        notes=notes,
        charts=charts,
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
