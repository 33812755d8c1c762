"""Checks goals, demonstrations and attributes against the environment, and fills in defaults."""

import contextlib
import numbers
import warnings
from typing import Any

from gymnasium import Space

from a3c.errors import InputError
from a3c.replay.demonstrations import open_dataset
from a3c.spaces import leaves
from envs.goals import has_goals, why_no_hindsight
from launcher.config.attributes import AttributeSchedule
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments

_RELABELLED_GOALS = 4
_ACTORS_ROLLOUT = 50  # steps. A later goal can come only from the same rollout


def with_hindsight(config: Config, env: EnvSettings, observation_space: Space) -> Config:
    """Turns hindsight on for a goal environment, if its rewards can be computed again."""
    asked = getattr(config.trainer, "hindsight", 0)
    if asked == 0 or not has_goals(observation_space):
        return config
    try:
        with contextlib.closing(environments.build_sync(env)) as batch:
            problem = why_no_hindsight(environments.first_of(batch))
    except InputError:
        problem = "the environment exists only as a batch"
    if problem and asked:
        raise InputError(f"trainer.hindsight: {problem}")
    if problem:
        warnings.warn(f"Hindsight replay is off: {problem}", stacklevel=1)
        return config.with_values({"trainer.hindsight": 0})
    defaults: dict[str, Any] = {"trainer.n_steps": 1}
    if config.actors:
        defaults["trainer.rollout_length"] = _ACTORS_ROLLOUT
    if config.policy.has_encoders and all(
        len(p.shape or ()) < 2 for p in leaves(observation_space)
    ):
        defaults["policy.encoder"] = "flat"  # so that the first layer can compare the goals
    return config.with_defaults(defaults).with_values(
        {"trainer.hindsight": asked or _RELABELLED_GOALS}
    )


def with_demonstrations(config: Config, spaces: tuple[Space, Space]) -> Config:
    """Refuses a dataset that does not fit. Replay begins with the cloned policy's own play."""
    if not config.trainer.demonstrations:
        return config
    open_dataset(config.trainer.demonstrations, *spaces)
    if "epsilon" in (schedules := config.trainer.schedules()):
        least = schedules["epsilon"].end
        return config if least is None else config.with_defaults({"trainer.warm_epsilon": least})
    is_unset = getattr(config.trainer, "warm_epsilon", 0) is None
    return config.with_values({"trainer.warm_epsilon": 0.0}) if is_unset else config


def with_attribute_types(config: Config, env: EnvSettings) -> Config:
    """Refuses attributes that are missing, and lets a schedule round only for an integer."""
    attributes = dict(config.env.attributes)
    for name, value in attributes.items():
        is_integer = isinstance(environments.read_attribute(env, name), numbers.Integral)
        if isinstance(value, AttributeSchedule) and not is_integer:
            attributes[name] = value.with_values({"start": float(value.start)})
    return config.with_values({"env.attributes": attributes}) if attributes else config
