"""Describes a run to the actors that join it, and checks that description in each actor."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import keras
from gymnasium import Space
from pettingzoo import ParallelEnv

from a3c import plugins, spaces
from a3c.algorithms.base import Algorithm
from a3c.errors import InputError
from a3c.storage import python_objects
from envs.lookup import UnknownEnvironment, find_spec
from envs.problems import is_problem
from launcher.config.schema import Config
from launcher.loading.config import load_config
from launcher.loading.source import assign_all

_SHARED_KEYS = {
    "cluster": ("num_envs",),
    "actors": ("rollouts", "compress", "max_message_mb"),
}
_SECTIONS = ("env", "policy", "trainer", "self_play", *_SHARED_KEYS)
_SAFE_BASES = (
    gymnasium.Env,
    gymnasium.vector.VectorEnv,
    ParallelEnv,
    keras.layers.Layer,
    Algorithm,
)


def setup_for_actors(
    config: Config, observation_space: Space, action_space: Space
) -> dict[str, Any]:
    """Returns what an actor needs to know of the run, as plain data."""
    plain = python_objects.to_plain(config.as_data(), {})
    setup = {name: plain[name] for name in _SECTIONS}
    setup |= {name: {key: plain[name][key] for key in keys} for name, keys in _SHARED_KEYS.items()}
    setup["observation_space"] = spaces.to_data(observation_space)
    setup["action_space"] = spaces.to_data(action_space)
    return json.loads(json.dumps(setup, default=str))


def config_from(setup: Mapping[str, Any], overrides: Mapping[str, Any], *, trust: bool) -> Config:
    """Returns an actor's config. Without `trust`, it may name only classes of known kinds."""
    sections: dict[str, Any] = {name: setup.get(name) for name in _SECTIONS}
    for key, keys in _SHARED_KEYS.items():
        given = sections[key] if isinstance(sections[key], dict) else {}
        sections[key] = {name: given[name] for name in keys if name in given}
    sections["run"] = {"max_env_steps": 1}  # schedules need one; an actor reads neither
    assign_all(sections, dict.fromkeys(overrides))  # skips the trust check for overridden keys
    if not trust:
        for key, text in _texts(sections):
            _check_safe(key, text)
    try:
        restored = python_objects.from_plain(
            sections, pickle_path=Path(os.devnull, "none"), trust=False
        )
    except InputError as error:
        raise InputError(
            f"{error}. An actor that joins needs it in a module, or given by --set"
        ) from None
    return load_config(restored, overrides)


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value.strip()
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key.startswith("env.wrappers") and plugins.is_reference(str(name)):
                yield key, str(name)  # a wrapper with arguments is a key
            yield from _texts(item, f"{key}.{name}" if key else str(name))


def _check_safe(key: str, text: str) -> None:
    try:
        if key == "env.id":
            spec = find_spec(text)
            if spec.id in gymnasium.registry:
                return
            named = spec.entry_point or spec.vector_entry_point
        elif plugins.is_reference(text) or key.endswith("python_object"):
            named = plugins.resolve(text)
        else:
            return
    except (InputError, UnknownEnvironment):
        return  # so nothing can call it, and if it is needed, that is reported with its key
    if not (isinstance(named, type) and (issubclass(named, _SAFE_BASES) or is_problem(named))):
        raise InputError(f"the run's {key} would call {text!r}. If you trust the run, pass --trust")
