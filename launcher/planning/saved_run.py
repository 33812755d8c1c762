"""Opens a run on a planning problem, in order to solve instances."""

import os
from typing import TYPE_CHECKING

import pydantic

import a3c
from a3c.config.trainer import settings_for
from a3c.errors import as_input_error
from a3c.search.problem import Problem
from a3c.storage.saved_run import WeightsChoice
from launcher.config.schema import EnvSettings
from launcher.loading.source import read_source
from launcher.planning.instances import InstanceSet, Solution, check_simulations
from launcher.runs.directory import RunDirectory
from launcher.runs.remote import as_local

if TYPE_CHECKING:
    from a3c.search.solver import Solver


class PlanningRun:
    """Holds a saved run's config and checkpoint. All is checked before TensorFlow is loaded."""

    def __init__(
        self, run_dir: str | os.PathLike[str], weights: WeightsChoice | None, trust: bool
    ) -> None:
        self.run = RunDirectory(as_local(run_dir))
        self.checkpoint = self.run.checkpoint(weights)
        self._weights, self._trust = weights, trust
        self.config = read_source(self.run.config_path, trust=trust)
        with as_input_error(f"{self.run.config_path} is damaged", pydantic.ValidationError):
            self.env = EnvSettings.model_validate(self.config.get("env"))
            self.trainer = settings_for(self.config.get("trainer"))

    def solve(self, instances: InstanceSet, simulations: int) -> list[Solution]:
        check_simulations(simulations, self.trainer)
        return instances.solve(self.solver(instances.problem), simulations)

    def solver(self, problem: Problem) -> "Solver":
        policy = a3c.load_agent(self.run.path, weights=self._weights, trust=self._trust).policy
        from a3c.search.solver import Solver

        return Solver(problem, policy, self.trainer)
