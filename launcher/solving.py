"""A saved planner at work, in the calling process: on a user's file, or on the run's test set."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pydantic

import a3c
from a3c.algorithms.registry import MOST_SIMULATIONS, settings_for
from a3c.errors import InputError
from a3c.parameters.checkpoints import step_of
from a3c.saved_run import WeightsChoice
from a3c.schema import Section
from a3c.search.problem import Problem
from launcher import environments
from launcher.config import EnvSettings, FinalTestSettings
from launcher.config_errors import explain
from launcher.config_loading import assign_all, read_source
from launcher.files import write_json
from launcher.instances import InstanceSet, Solution
from launcher.mirror import as_local
from launcher.run_directory import RunDirectory

if TYPE_CHECKING:
    from a3c.search.planner import Planner


@dataclass(frozen=True)
class FinalTest:
    mean_objective: float
    simulations: int
    checkpoint: str  # within the run directory
    env_steps: int
    results: list[Solution]

    def summary(self) -> dict[str, Any]:
        return vars(self) | {"results": [result.summary() for result in self.results]}

    def __str__(self) -> str:
        how = f"{self.simulations} simulations" if self.simulations else "greedy play"
        return (
            f"Test: a mean objective of {self.mean_objective:.6g} over {len(self.results):,} "
            f"instances, by {self.checkpoint} with {how}"
        )


def solve(
    run_dir: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    simulations: int = 0,
    picture: str | os.PathLike[str] | None = None,
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Solution:
    """Solves an instance file, greedily or with that many `simulations` a move.

    The objective comes from a check of the solution against the file, apart from the search.
    `picture` is a .png, .svg or .pdf file for the tour or the Gantt chart.
    """
    if not 0 <= simulations <= MOST_SIMULATIONS:
        raise InputError(f"simulations should be from 0 to {MOST_SIMULATIONS:,}")
    if picture and Path(picture).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{picture} should end in .png, .svg or .pdf")
    saved = SavedPlanner(run_dir, weights, trust)
    instances = InstanceSet(saved.env, [Path(file).expanduser()])
    if picture and not hasattr(instances.files[0], "draw"):
        raise InputError(f"{saved.env.name} draws no pictures")
    [solution] = instances.solve(saved.load(instances.problem), simulations)
    if picture:
        _draw(instances.files[0], solution, Path(picture).expanduser())
    return solution


def final_test(
    run_dir: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    trust: bool = False,
) -> FinalTest:
    """Runs the best weights on the run's test set, and writes each result to `test.json`.

    With `overrides` of the `test` section, by dotted key, nothing is written.
    """
    saved = SavedPlanner(run_dir, None, trust)
    section = {"test": saved.config.get("test")}
    assign_all(section, overrides or {})
    try:
        settings = _TestSection.model_validate(section).test
    except pydantic.ValidationError as error:
        raise InputError("; ".join(explain(error, _TestSection))) from None
    env = saved.env.with_arguments(settings.env_kwargs)
    instances = InstanceSet(env, settings.files, settings.episodes, environments.TEST_SEED)
    results = instances.solve(saved.load(instances.problem), settings.simulations)
    test = FinalTest(
        fmean(result.objective for result in results),
        settings.simulations,
        saved.checkpoint.relative_to(saved.run.path).as_posix(),
        step_of(saved.checkpoint),
        results,
    )
    if not overrides:
        try:
            write_json(saved.run.test_path, test.summary())
        except OSError as error:
            warnings.warn(f"Cannot write {saved.run.test_path}: {error.strerror}", stacklevel=2)
    return test


class _TestSection(Section):
    test: FinalTestSettings


class SavedPlanner:
    """All is checked before TensorFlow is loaded."""

    def __init__(
        self, run_dir: str | os.PathLike[str], weights: WeightsChoice | None, trust: bool
    ) -> None:
        self.run = RunDirectory(as_local(run_dir))
        self.checkpoint = self.run.checkpoint(weights)
        self._weights, self._trust = weights, trust
        if "method" not in self.run.read_model()["trainer"]:
            raise InputError(
                f"{self.run.path} is not a planner's run: those have trainer.algorithm gaz"
            )
        self.config = read_source(self.run.config_path, trust=trust)
        try:
            self.env = EnvSettings.model_validate(self.config.get("env"))
            self._settings = settings_for(self.config.get("trainer"))
        except pydantic.ValidationError as error:
            raise InputError(f"{self.run.config_path} is damaged: {error}") from error

    def load(self, problem: Problem) -> "Planner":
        policy = a3c.load_agent(self.run.path, weights=self._weights, trust=self._trust).policy
        from a3c.search.planner import planner_for

        return planner_for(problem, policy, self._settings)


def _draw(instance: Any, solution: Solution, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots()
    instance.draw(solution.solution, axes)
    axes.set_title(f"{Path(solution.instance).name}: {solution.objective:,.10g}", parse_math=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
