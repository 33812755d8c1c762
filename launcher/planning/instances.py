"""Sets of planning instances, generated or from a user's files, and their solutions."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from a3c.errors import InputError
from a3c.search.problem import check_endings, problem_of
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments
from launcher.runs.result import RunError

if TYPE_CHECKING:
    from a3c.search.planner import Planner


@dataclass(frozen=True)
class Solution:
    objective: float
    solution: Any  # as the problem writes it, if it does
    instance: str  # its file, or its number in the set

    def summary(self) -> dict[str, Any]:
        return vars(self)

    def __str__(self) -> str:
        is_table = isinstance(self.solution, list) and all(
            isinstance(r, list) for r in self.solution
        )
        rows = self.solution if is_table else [self.solution]
        lines = [" ".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows]
        return "\n".join([f"Objective: {self.objective:.10g}", "Solution:", *lines])


class InstanceSet:
    """The `files`, or if there are none, `count` new instances."""

    def __init__(
        self, env: EnvSettings, files: Sequence[Path], count: int = 0, seed: int = 0
    ) -> None:
        with contextlib.closing(environments.build(env, 1)) as built:
            self.problem: Any = problem_of(built)
        for method in ("read", "solution") if files else ():
            if not hasattr(self.problem, method):
                raise InputError(f"{env.name} cannot solve files: it has no method `{method}`")
        self.files = [self._read(path) for path in files]
        self._names = [str(name) for name in files or range(count)]
        self.states = [file.state for file in self.files]
        if not files:
            self.states = list(self.problem.generate(np.random.default_rng(seed), count))

    def solve(self, planner: "Planner", simulations: int) -> list[Solution]:
        solutions = []
        for index, state in enumerate(planner.solve(self.states, simulations)):
            name, objective = self._names[index], self.problem.objective(state[np.newaxis]).item()
            solution = self.problem.solution(state) if hasattr(self.problem, "solution") else None
            if self.files:
                try:
                    objective = self.files[index].check(solution)
                except ValueError as error:
                    raise RunError(f"the solution of {name} is not feasible: {error}") from error
            solutions.append(Solution(objective, solution, name))
        return solutions

    def _read(self, path: Path) -> Any:
        try:
            return self.problem.read(path)
        except (ValueError, OSError) as error:
            raise InputError(
                f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
            ) from None


def check_instances(config: Config) -> None:
    """So that a bad test file is refused before the training, and not after it."""
    if not config.trainer.PLANS:
        return
    check_endings(InstanceSet(config.env, [], 1).problem)
    for section in (config.evaluation, config.test):
        if section:
            InstanceSet(config.env.with_arguments(section.env_kwargs), section.files, 1)
    if (
        config.evaluation
        and config.test
        and (both := {*config.evaluation.files} & {*config.test.files})
    ):
        raise InputError(f"{min(both)} would choose the weights, and then test them")
