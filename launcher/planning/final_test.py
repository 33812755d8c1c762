"""Runs the test that ends a run on a planning problem."""

import dataclasses
import multiprocessing
import os
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

import pydantic
from logbook import Logger

from a3c.config.schema import Section
from a3c.errors import InputError, describe
from a3c.storage.checkpoints import step_of
from envs.spawning import spawning
from launcher.config.errors import explain
from launcher.config.schema import FinalTestSettings
from launcher.domains import environments
from launcher.jobs.main import attach_to_parent
from launcher.loading.source import assign_all
from launcher.planning.instances import InstanceSet, Solution
from launcher.planning.saved_run import PlanningRun
from launcher.runs.directory import RunDirectory
from launcher.runs.files import write_json
from launcher.runs.result import RunError, RunResult

log = Logger(__name__)


@dataclasses.dataclass(frozen=True)
class FinalTest:
    """Holds the result of a planner's test. Its fields are also the keys of `test.json`.

    Attributes:
        mean_objective: Mean over the instances.
        simulations: Simulations for each move, or 0 for greedy play.
        checkpoint: Path of the weights, within the run's directory.
        env_steps: Steps for which the weights were trained.
        results: Each instance's solution.
    """

    mean_objective: float
    simulations: int
    checkpoint: str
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


def final_test(
    run_dir: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    trust: bool = False,
) -> FinalTest:
    """Runs a planner on its run's test set, and writes each result to `test.json`.

    Args:
        run_dir: A run's directory, or the URL of its mirror.
        overrides: Changes to the `test` section, by dotted key. With any, nothing is written.
        trust: Allows unpickling the classes that a notebook or script defined.

    Returns:
        Each instance's solution, and the mean objective.
    """
    saved = PlanningRun(run_dir, None, trust)
    default = {} if saved.trainer.SEARCHES else {"simulations": 0}
    section = {"test": saved.config.get("test") or default}
    assign_all(section, overrides or {})
    try:
        settings = _TestSection.model_validate(section).test
    except pydantic.ValidationError as error:
        raise InputError("; ".join(explain(error, _TestSection))) from None
    env = saved.env.with_arguments(settings.env_kwargs)
    instances = InstanceSet(env, settings.files, settings.episodes, environments.TEST_SEED)
    results = saved.solve(instances, settings.simulations)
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


def with_final_test(result: RunResult, *, in_process: bool) -> RunResult:
    """Tests the saved agent, opening the run as any user would, and records the result."""
    log.notice("Testing the saved agent")
    test = (_attempt if in_process else _in_child)(result.run_dir)
    if isinstance(test, str):
        raise RunError(f"the run is saved, but its test failed: {test}")
    log.notice("{}", test)
    result = dataclasses.replace(result, test_objective=test.mean_objective)
    RunDirectory(result.run_dir).write_summary(result.summary())
    return result


def _attempt(run_dir: Path) -> FinalTest | str:
    try:
        return final_test(run_dir, trust=True)  # this launcher has just written its config
    except Exception as error:
        return describe(error)


def _in_child(run_dir: Path) -> FinalTest | str:
    """Runs the test in a child process, since a cluster's launcher must not start TensorFlow."""
    answer, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(target=_answer, args=(run_dir, theirs))
    with theirs, spawning():
        child.start()
    try:
        with answer:
            return answer.recv()
    except EOFError:
        return "its process died"
    finally:
        child.kill()
        child.join()


def _answer(run_dir: Path, pipe: Connection) -> None:
    attach_to_parent()
    pipe.send(_attempt(run_dir))
