"""A planner's run, opened for solving."""

import os
from typing import TYPE_CHECKING

import pydantic

import a3c
from a3c.config.trainer import settings_for
from a3c.errors import InputError
from a3c.search.problem import Problem
from a3c.storage.saved_run import WeightsChoice
from launcher.config.schema import EnvSettings
from launcher.loading.config import read_source
from launcher.runs.directory import RunDirectory
from launcher.runs.remote import as_local

if TYPE_CHECKING:
    from a3c.search.planner import Planner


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
