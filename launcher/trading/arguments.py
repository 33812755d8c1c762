"""Reads the arguments of `Trading-v0`, whether a config gives them or a user's code builds it."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

from a3c.errors import InputError, as_input_error
from envs.lookup import creator_of, find_spec
from envs.trading.env import TradingEnv, TradingVectorEnv
from envs.trading.generators import GENERATORS
from envs.trading.settings import Settings
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from launcher.domains.base import Locate


def is_built_directly(env_id: Any) -> bool:
    """Says whether `env.kwargs` go straight to `Trading-v0`, with no code of the user's between."""
    return creator_of(find_spec(env_id)) in (TradingEnv, TradingVectorEnv)


def trading_settings(env: EnvSettings, changes: Mapping[str, Any], key: str = "") -> Settings:
    """Returns the settings that `Trading-v0` gets with these changes. Errors begin with `key`."""
    env = env.with_arguments(changes)
    if is_built_directly(env.id):
        with as_input_error(key):
            return Settings.parse(env.kwargs)
    passed_on = [name for name in changes if name in Settings.model_fields]
    advice = f"{env.name} must take {', '.join(passed_on)}, and pass that on to Trading-v0"
    try:
        with environments.probe(env) as batch:
            settings: Settings = environments.first_of(batch).unwrapped.settings
    except InputError as error:
        if not (passed_on and isinstance(error.__cause__, TypeError)):
            raise
        raise InputError(f"{advice} ({error.__cause__})") from None
    is_ignored = settings.split != changes.get("split", settings.split)
    if is_ignored or not settings.model_fields_set.issuperset(passed_on):
        raise InputError(advice)
    return settings


def sources(data: Any) -> list[Any]:
    """Lists each path, frame or generator's name in a `data` argument."""
    found: list[Any] = []
    map_sources(lambda _, source: found.append(source), data)
    return found


def map_sources(function: Callable[[str, Any], Any], data: Any, key: str = "") -> Any:
    """Replaces each source in a `data` argument by `function(its dotted key, source)`."""
    if isinstance(data, Mapping):
        return {name: map_sources(function, part, f"{key}.{name}") for name, part in data.items()}
    if isinstance(data, list | tuple):
        return [map_sources(function, part, key) for part in data]
    return function(key, data)


def map_joined_sources(function: Callable[[str, Any], Any], options: Any, key: str = "") -> Any:
    """Replaces the source of each outside series, anywhere in `data_options`, likewise."""
    if isinstance(options, list):
        return [map_joined_sources(function, part, key) for part in options]
    if not isinstance(options, Mapping):
        return options
    return {
        name: (map_sources if name == "source" else map_joined_sources)(
            function, part, f"{key}.{name}"
        )
        for name, part in options.items()
    }


def with_absolute_paths(data: Any, locate: Locate, key: str = "") -> Any:
    return map_sources(functools.partial(_absolute, locate), data, key)


def with_absolute_joins(options: Any, locate: Locate, key: str) -> Any:
    return map_joined_sources(functools.partial(_absolute, locate), options, key)


def _absolute(locate: Locate, key: str, source: Any) -> Any:
    is_path = isinstance(source, str | os.PathLike) and source not in GENERATORS
    return str(locate(key, source)) if is_path else source
