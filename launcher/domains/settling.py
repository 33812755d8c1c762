"""Settles the settings that depend on the built environment, or on the run of a warm start."""

import contextlib
import math
from pathlib import Path
from typing import Any

from gymnasium import Space
from gymnasium.vector import VectorEnv

from a3c import spaces
from a3c.algorithms.dqn import DQNSettings
from a3c.algorithms.off_policy import ReplaySettings
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.schedules import Budget, Counters, Schedule
from a3c.config.settings import PolicySettings
from a3c.errors import InputError, as_input_error
from a3c.storage.checkpoints import step_of
from a3c.storage.saved_run import SavedRun
from a3c.storage.yaml import read_yaml
from envs.vector.normalizers import UnsavedStatistics, find_normalizers, skip_normalizers
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments
from launcher.domains.base import Domain, PreparedData
from launcher.runs import resume

# These change what a network computes, and so a warm start would misread weights that fit.
_MEANING_OF_WEIGHTS = ("activation", "normalize_layers", "normalize_observations")


def settle(
    config: Config, domain: Domain, prepared: PreparedData, *, is_resuming: bool
) -> tuple[Config, tuple[EnvSettings, EnvSettings | None], tuple[Space, Space]]:
    """Returns the final config, what the workers and the evaluator are to build, and the spaces."""
    start = None
    with contextlib.suppress(InputError):  # only the chief's host needs it, and that reports it
        start = None if is_resuming else resume.find_warm_start(config.run.initial_ckpt_dir)
    earlier = _settings_of(start) if start else {}
    unchanged = config.env.model_copy(update={"skipped_wrappers": None})
    with environments.probe(unchanged.with_arguments(prepared.training_kwargs)) as batch:
        own = environments.usable_spaces(config.env.name, batch)
        config = _list_normalizers(config, batch, earlier)
    if config.env.skipped_wrappers:
        config = _normalize_in_network(config, own[0])
    if start:
        config = _read_weights_alike(config, earlier.get("policy"))
    config = domain.choose_defaults(config, own[0])
    if not is_resuming:
        config = _limit_exploration(config, start, earlier, own)
    training = config.env.with_arguments(prepared.training_kwargs)
    return config, (training, _evaluation_env(config, prepared, own)), own


def _change(config: Config, **sections: Any) -> Config:
    return config.model_copy(update=sections)


def _evaluation_env(
    config: Config, prepared: PreparedData, trained: tuple[Space, Space]
) -> EnvSettings | None:
    if not config.evaluation:
        return None
    env = config.env.with_arguments({**config.evaluation.env_kwargs, **prepared.evaluation_kwargs})
    if not prepared.takes_any_size:
        with as_input_error("evaluation.env_kwargs", InputError):
            environments.check_same_spaces(env.name, environments.probe_spaces(env), trained)
    return env


def _list_normalizers(config: Config, batch: VectorEnv, earlier: dict[str, Any]) -> Config:
    """Fills in `env.skipped_wrappers`. Weights that were trained behind such wrappers keep them."""
    if config.env.skipped_wrappers == []:
        return config
    names: list[str] | None = []
    if not (earlier and earlier["env"].get("skipped_wrappers") == [] and find_normalizers(batch)):
        with as_input_error(f"env: {config.env.name}", UnsavedStatistics):
            names = skip_normalizers(batch) or None
    return _change(config, env=config.env.model_copy(update={"skipped_wrappers": names}))


def _normalize_in_network(config: Config, space: Space) -> Config:
    parts, policy = list(spaces.leaves(space)), config.policy
    changes = {"normalize_observations": True} if any(map(spaces.is_unscaled, parts)) else {}
    if any(spaces.is_image(part) and part.dtype.kind == "f" for part in parts):
        is_built_in = policy.network in ("actor_critic", "soft_actor_critic")
        if not (is_built_in and "image" in encoder_kinds(choose_encoders(space, policy.encoder))):
            raise InputError(
                f"env: {' and '.join(config.env.skipped_wrappers or ())} learns statistics that "
                "cannot be saved, and only the built-in image encoders normalise an image. Use one "
                "of those, or add gymnasium.wrappers:FlattenObservation to env.wrappers"
            )
        changes["center_images"] = True
    return _change(config, policy=policy.model_copy(update=changes))


def _settings_of(checkpoint: Path) -> dict[str, Any]:
    """Returns the model, `trainer` and budget of a checkpoint's run, or nothing if it has none."""
    with contextlib.suppress(ValueError):
        run = SavedRun(checkpoint.parents[1])
        model = run.read_model()
        with contextlib.suppress(ValueError, LookupError, TypeError):  # it may have been edited
            config = read_yaml(run.path / "config.yaml")
            model |= {"trainer": dict(config["trainer"]), "steps": config["run"]["max_env_steps"]}
        return model
    return {}


def _read_weights_alike(config: Config, earlier: dict[str, Any] | None) -> Config:
    """Takes from the earlier `policy` section what decides the meaning of its weights."""
    policy, changes = config.policy, {}
    if earlier is None:  # bare checkpoints do not say, and most networks have no statistics
        return _change(config, policy=policy.with_defaults({"normalize_observations": False}))
    for key in _MEANING_OF_WEIGHTS:
        before, now = earlier.get(key, getattr(PolicySettings(), key)), getattr(policy, key)
        if key not in policy.model_fields_set:
            changes[key] = before
        elif now != before and not config.run.initial_ckpt_partial:
            raise InputError(
                f"run.initial_ckpt_dir: its weights were trained with policy.{key}: {before}, and "
                f"would act differently with {now}. To load them anyway, set "
                "run.initial_ckpt_partial"
            )
    return _change(config, policy=policy.model_copy(update=changes))


def _limit_exploration(
    config: Config, start: Path | None, earlier: dict[str, Any], own: tuple[Space, Space]
) -> Config:
    """Fills in `trainer.warm_epsilon`."""
    if not isinstance(trainer := config.trainer, ReplaySettings):
        return config
    if trainer.warm_epsilon is not None and not config.run.initial_ckpt_dir:
        raise InputError(
            "trainer.warm_epsilon would be ignored, unless run.initial_ckpt_dir is set"
        )
    if not (start and trainer.warm_epsilon is None and _fits_whole(config, earlier, own)):
        return config
    epsilon = _epsilon_reached(trainer, earlier, step_of(start))
    return _change(config, trainer=trainer.model_copy(update={"warm_epsilon": epsilon}))


def _fits_whole(config: Config, earlier: dict[str, Any], own: tuple[Space, Space]) -> bool:
    """Says whether a warm start gets a whole agent, and not only some of its layers."""
    if not config.run.initial_ckpt_partial:
        return True
    model = resume.describe_model(config, None, *own)
    return all(earlier.get(k) == model[k] for k in ("policy", "observation_space", "action_space"))


def _epsilon_reached(trainer: ReplaySettings, earlier: dict[str, Any], step: int) -> float | None:
    """Returns how likely a random action was when the earlier run was at `step`."""
    if not isinstance(trainer, DQNSettings):
        return 0.0
    before = earlier.get("trainer", {})
    schedule = Schedule.model_validate(before["epsilon"]) if "epsilon" in before else None
    if trainer.is_changed("epsilon") and trainer.epsilon != schedule:
        return None  # it was written for this run
    if schedule is None:
        return trainer.epsilon.end
    budget = Budget(earlier["steps"], max_secs=1)  # a schedule over time is taken to have ended
    reached = schedule.value(Counters(step, training_secs=math.inf), budget)
    return min(reached, 1.0 if before.get("warm_epsilon") is None else before["warm_epsilon"])
