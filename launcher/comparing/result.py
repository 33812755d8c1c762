"""Holds a comparison's tables, and the files that it is kept in."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from envs.tables.writing import as_csv
from launcher.comparing import report, statistics
from launcher.comparing.groups import Group, Ranking
from launcher.comparing.traces import AXES

_PAGE = "comparison.html"


class Comparison:
    """Holds the scores and curves of groups of runs. A notebook shows it as the page.

    Get one from `compare`. Each table is a frame that begins with the columns `environment` and
    `group`, and is written to a CSV file of its own name.

    Args:
        rankings: The ranked groups of each environment.
        metric: The name of what was scored.
        skipped: Why each unreadable run was left out.
        out: The directory of the files, if any.

    Attributes:
        metric: The name of what was scored.
        report: Path of `comparison.html`, or None. The page needs no network, and draws the first
            eight groups of each environment.
        best: By environment, the label of the group that beats all others, or None.
        verdicts: By environment, the result in words.
        notes: Remarks on the runs, such as which were left out.
    """

    def __init__(
        self, rankings: Sequence[Ranking], metric: str, skipped: list[str], out: Path | None
    ) -> None:
        self._rankings, self._skipped = rankings, skipped
        self.metric = metric
        self.report = out / _PAGE if out else None
        self.best = {one.environment: one.best and one.best.label for one in rankings}
        self.verdicts = {one.environment: one.verdict for one in rankings}
        self.notes = [*skipped, *(note for one in rankings for note in one.notes)]

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row for each group, the highest first: `seeds`, `iqm`, and its `low` and `high`."""
        rows = [(*names, len(group.scores), *group.estimate) for names, group in self._groups()]
        return _table(rows, "seeds iqm low high")

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: `run`, `seed`, `status`, `env_steps`, `score` and `counted`."""
        rows = [
            (*names, run.name, run.seed, run.status, run.env_steps, run.score, run in group.scored)
            for names, group in self._groups()
            for run in group.runs
        ]
        return _table(rows, "run seed status env_steps score counted")

    @cached_property
    def improvement(self) -> pd.DataFrame:
        """A row for each pair: the `probability` that `group` beats `other`.

        Its interval is from `low` to `high`, and `is_higher` says whether that is beyond chance.
        """
        rows = [
            (
                *(ranking.environment, ours.label, theirs.label),
                statistics.probability_of_improvement(ours.scores, theirs.scores),
                *statistics.improvement_interval(ours.scores, theirs.scores),
                ours.is_higher_than(theirs),
            )
            for ranking in self._rankings
            for ours, theirs in itertools.permutations(ranking.scored, 2)
        ]
        return _table(rows, "other probability low high is_higher")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """`iqm`, `low` and `high` at each `x`, whose `axis` is `env_steps` or `training_secs`."""
        rows = [
            (*names, axis, *point)
            for names, group in self._groups()
            for axis in AXES
            for point in group.curve(axis).T
        ]
        return _table(rows, "axis x iqm low high")

    def summary(self) -> dict[str, Any]:
        """Returns everything but the curves, as data that JSON can hold."""
        fields = ("metric", "best", "verdicts", "notes", "report")
        tables = {name: records(getattr(self, name)) for name in ("groups", "runs", "improvement")}
        return {name: getattr(self, name) for name in fields} | tables

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Yields the name and content of the page and of each table."""
        for name in ("groups", "runs", "improvement", "curves"):
            yield f"{name}.csv", as_csv(getattr(self, name))
        yield _PAGE, report.as_page(self._html).encode()

    def __repr__(self) -> str:
        parts = [report.as_text(ranking, self.metric) for ranking in self._rankings]
        page = [f"The page is {self.report}"] if self.report else []
        return "\n\n".join([*parts, *self._skipped, *page])

    def _repr_html_(self) -> str:
        return self._html

    @cached_property
    def _html(self) -> str:
        return report.as_html(self._rankings, self.metric, self._skipped)

    def _groups(self) -> Iterator[tuple[tuple[str, str], Group]]:
        for ranking in self._rankings:
            yield from (((ranking.environment, group.label), group) for group in ranking.groups)


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Returns a table's rows, with None for NaN, which JSON lacks."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _table(rows: Sequence[tuple[Any, ...]], columns: str) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["environment", "group", *columns.split()])
