"""Holds sets of planning instances, generated or from a user's files, and their solutions."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from a3c.config.trainer import TrainerSettings
from a3c.errors import InputError, as_input_error
from a3c.search.problem import problem_of
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from launcher.runs.result import RunError

if TYPE_CHECKING:
    from a3c.search.solver import Solver


@dataclass(frozen=True)
class Solution:
    """Holds the solution of one instance, and its objective.

    Attributes:
        objective: What was minimised, such as a tour's length or a schedule's makespan.
        solution: As the problem writes it, if it does. A tour is the cities in order from 0, and a
            schedule is a row of start times for each job.
        instance: Its file, or its number in the set.
    """

    objective: float
    solution: Any
    instance: str

    def summary(self) -> dict[str, Any]:
        return vars(self)

    def __str__(self) -> str:
        rows = self.solution
        if not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
            rows = [rows]
        lines = [" ".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows]
        return "\n".join([f"Objective: {self.objective:.10g}", "Solution:", *lines])


class InstanceSet:
    """Holds the instances in `files`, or if there are none, `count` new ones.

    `options` go to the problem's `read`.
    """

    def __init__(
        self, env: EnvSettings, files: Sequence[Path], count: int = 0, seed: int = 0, **options: Any
    ) -> None:
        with environments.probe(env) as batch:
            self.problem: Any = problem_of(environments.first_of(batch))
        for method in ("read", "solution") if files else ():
            if not hasattr(self.problem, method):
                raise InputError(f"{env.name} cannot solve files: it has no method `{method}`")
        self.files = [self._read(path, options) for path in files]
        self._names = [str(name) for name in files or range(count)]
        self.states = [file.state for file in self.files]
        if not files:
            self.states = list(self.problem.generate(np.random.default_rng(seed), count))

    def solve(self, solver: "Solver", simulations: int) -> list[Solution]:
        solutions = []
        for index, state in enumerate(solver.solve(self.states, simulations)):
            name, objective = self._names[index], self.problem.objective(state[np.newaxis]).item()
            solution = self.problem.solution(state) if hasattr(self.problem, "solution") else None
            if self.files:
                try:
                    objective = self.files[index].check(solution)
                except ValueError as error:
                    raise RunError(f"the solution of {name} is not feasible: {error}") from error
            solutions.append(Solution(objective, solution, name))
        return solutions

    def _read(self, path: Path, options: dict[str, Any]) -> Any:
        for name in options.keys() - inspect.signature(self.problem.read).parameters.keys():
            raise InputError(f"{type(self.problem).__name__}'s files have no option {name}")
        with as_input_error(f"cannot read {path}", (ValueError, OSError)):
            return self.problem.read(path, **options)


def check_simulations(simulations: int, trainer: TrainerSettings) -> None:
    if simulations and not trainer.SEARCHES:
        raise InputError("simulations must be 0, unless trainer.algorithm is gaz")
