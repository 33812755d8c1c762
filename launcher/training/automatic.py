"""Trains in an environment that comes with no config."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from a3c.errors import InputError
from launcher.config.schema import Config
from launcher.domains.games import GameDomain, with_agents
from launcher.domains.gymnasium import GymnasiumDomain
from launcher.domains.lookup import find_domain
from launcher.loading import choice
from launcher.loading.config import load_config
from launcher.loading.examples import recipe_for
from launcher.loading.source import assign_all, read_source
from launcher.loading.survey import survey
from launcher.monitoring.monitor import Callback
from launcher.runs.directory import RunDirectory
from launcher.runs.result import RunResult
from launcher.runs.resume import stored_defaults
from launcher.training.launcher import Launcher

_WITHDRAWN_BY = {  # choices that these overrides may contradict
    "policy.normalize_observations": ("policy.encoder", "policy.network", "run.initial_ckpt_dir"),
    "run.max_env_steps": ("run.max_secs",),
    "trainer.min_replay_steps": ("trainer.replay_steps",),
}


def train(
    env: Any,
    algorithm: Any = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    callbacks: Iterable[Callback] = (),
) -> RunResult:
    """Trains with [settings that suit the task](choosing-an-algorithm.md), and says which.

    Args:
        env: A Gymnasium id, "module:Name", a class, a factory, or an environment to make copies of.
        algorithm: A built-in name or a class. By default it is chosen too.
        overrides: Values by dotted key, which replace what was chosen.
        callbacks: As `Launcher` takes them.

    Returns:
        How the run ended, and its scores.
    """
    config = config_for(env, algorithm, overrides or {})
    return Launcher(config, overrides=overrides, callbacks=callbacks).run()


def config_for(env: Any, algorithm: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the config for `train` to apply its overrides to, and prints where that is from."""
    if "env.id" in overrides:
        raise InputError("give either the environment or the override env.id")
    chosen = overrides.get("trainer.algorithm", algorithm)
    if algorithm and chosen != algorithm:
        raise InputError("the algorithm and the override trainer.algorithm disagree")
    config: dict[str, Any] = {"env": {"id": env}, "trainer": {"algorithm": chosen or "a3c"}}
    # The other sections may depend on what is yet to be chosen.
    known = {key: one for key, one in overrides.items() if key.partition(".")[0] == "env"}
    known |= {key: overrides[key] for key in overrides.keys() & {"run.log_dir"}}
    if recipe := recipe_for(env, chosen):
        print(f"Using a tuned recipe. To get it as a file: a3c-lab init {recipe[1]}", flush=True)
        return recipe[0]
    checked = load_config(config, known)
    if (path := checked.run.log_dir) and stored_defaults(checked.run):  # the same command resumes
        with contextlib.suppress(InputError):
            stored = read_source(RunDirectory(path).config_path, trust=False)
            assign_all(stored, {"env.id": env} | ({"trainer.algorithm": chosen} if chosen else {}))
            return stored
    assign_all(config, _settings(checked, chosen, overrides))
    return config


def _settings(config: Config, algorithm: Any, overrides: Mapping[str, Any]) -> choice.Settings:
    domain = find_domain(config.env)
    if domain.has_instances:
        return {"trainer.algorithm": algorithm or "gaz"}
    if not isinstance(domain, GymnasiumDomain):  # which has defaults of its own
        return {}
    task, reason = survey(config.env), "you asked for it"
    is_game = isinstance(domain, GameDomain)
    if not algorithm:
        algorithm, reason = choice.choose_algorithm(task, is_game=is_game)
    # A score against a random player does not rank weights.
    is_scored = not is_game or with_agents(config.env, "competitive").agents != "competitive"
    settings = {
        key: value
        for key, value in choice.choose_settings(task, algorithm, is_scored=is_scored).items()
        if overrides.keys().isdisjoint(_WITHDRAWN_BY.get(key, ()))
    }
    name = getattr(algorithm, "__name__", algorithm)
    print(f"Chose {name}, since {reason}: {choice.describe(settings)}", flush=True)
    return settings
