"""Defines the domain of planning problems, whose policies are scored by solving instances."""

import contextlib
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

from a3c.config.trainer import settings_for
from a3c.errors import InputError
from a3c.search.problem import check_endings
from launcher.config.schema import SEARCH_VALIDATION_EPISODES, Config, EnvSettings
from launcher.domains import environments
from launcher.domains.base import Domain, Locate, PreparedData, Scorer
from launcher.planning.final_test import with_final_test
from launcher.planning.instances import InstanceSet, check_simulations
from launcher.runs.result import RunResult


class PlanningDomain(Domain):
    """Validates on fixed instances, and ends a run with a test. Search has both by default."""

    name = "planning"
    next_command = "test {run}"
    has_instances = True

    def resolve(self, config: dict[str, Any], locate: Locate) -> None:
        defaults: dict[str, dict[str, Any]] = {"test": {"simulations": 0}}
        with contextlib.suppress(ValueError):  # the config's check reports a bad trainer
            if settings_for(config.get("trainer")).SEARCHES:
                config["policy"] = config.get("policy") or {}
                config.setdefault("evaluation", {})
                config.setdefault("test", {})
                defaults = {"policy": {"network": "attention"}}
                defaults["evaluation"] = {"episodes": SEARCH_VALIDATION_EPISODES}
        for name in ("policy", "evaluation", "test"):
            if isinstance(section := config.get(name), dict):
                config[name] = section = defaults.get(name, {}) | section
                if isinstance(files := section.get("files"), list):
                    section["files"] = [locate(f"{name}.files", file) for file in files]

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        """Reads every instance file, so that a bad one is refused before the training."""
        evaluation, test = config.evaluation, config.test
        if config.trainer.SEARCHES:
            check_endings(InstanceSet(config.env, [], 1).problem)
        sections: list[Any] = [evaluation, test]
        for section in filter(None, sections):
            check_simulations(section.simulations, config.trainer)
            InstanceSet(config.env.with_arguments(section.env_kwargs), section.files, 1)
        if evaluation and test and (both := {*evaluation.files} & {*test.files}):
            raise InputError(f"{min(both)} would choose the weights, and then test them")
        yield PreparedData(takes_any_size=_validates_by_solving(config))

    def scorer(
        self, config: Config, env: EnvSettings, policy: Any, cleanup: contextlib.ExitStack
    ) -> Scorer:
        if not _validates_by_solving(config):
            return super().scorer(config, env, policy, cleanup)
        from a3c.search.solver import Interrupted, Solver  # the launcher must not load TensorFlow

        settings = config.evaluation
        assert settings
        seed = environments.evaluator_seed(config)
        instances = InstanceSet(env, settings.files, settings.episodes, seed)
        solver = Solver(instances.problem, policy, config.trainer)

        def minus_mean_objective(should_stop: Callable[[], bool]) -> float | None:
            solver.should_stop = should_stop
            with contextlib.suppress(Interrupted):
                return -fmean(s.objective for s in instances.solve(solver, settings.simulations))
            return None

        return minus_mean_objective

    def finish(self, config: Config, result: RunResult) -> RunResult:
        if not (config.test and result.env_steps):
            return result
        return with_final_test(result, in_process=not config.cluster.num_ps)


def _validates_by_solving(config: Config) -> bool:
    has_files = bool(config.evaluation and config.evaluation.files)
    return has_files or config.trainer.SEARCHES
