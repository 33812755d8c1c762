"""Finds the Gymnasium spec for whatever a user calls an environment."""

import difflib
import importlib
import inspect
import operator
from collections.abc import Callable
from typing import Any

import ale_py  # noqa: F401  (registers the ALE/ ids)
import gymnasium
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envs import installed

EnvId = str | Callable[..., Any]


class UnknownEnvironment(LookupError):
    """No environment has the given id."""


def find_spec(env_id: EnvId) -> EnvSpec:
    """Returns the spec of a registered id, a class or factory, or a "module:Name" for either."""
    if callable(env_id):
        return _spec_for(env_id)
    module_name, _, name = env_id.rpartition(":")
    if module_name:
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise  # from within the module, so its traceback matters
            raise UnknownEnvironment(f"cannot import {module_name}: {error}") from error
        if hasattr(module, name.partition(".")[0]):
            return _spec_for(operator.attrgetter(name)(module))
    if "/" in name:
        installed.register_namespace(name.partition("/")[0])
    if spec := _registered(name):
        return spec
    for likely in () if module_name else installed.likely_modules(name):
        importlib.import_module(likely)  # which registers its environments
        if spec := _registered(name):
            return spec

    message = f"unknown environment {name}"
    if module_name:
        message = f"{module_name} has no attribute {name}, and registers no such environment"
    by_lower_case = {known.lower(): known for known in gymnasium.registry}
    for close in difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7):
        message += f"; did you mean {by_lower_case[close]}?"
    raise UnknownEnvironment(message)


def creator_of(spec: EnvSpec) -> Any:
    """Returns the class or function that builds the environment, importing it if need be."""
    return load_creator(spec.entry_point or spec.vector_entry_point)


def load_creator(entry_point: Any) -> Any:
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _registered(name: str) -> EnvSpec | None:
    """Returns the spec of an id, which without a version means the newest."""
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    try:
        namespace, stem, version = registration.parse_env_id(name)
    except gymnasium.error.Error:
        return None
    if version is not None:
        return None
    newest = registration.find_highest_version(namespace, stem)
    return gymnasium.registry.get(registration.get_env_id(namespace, stem, newest))


def _spec_for(creator: Any) -> EnvSpec:
    if not callable(creator):
        raise UnknownEnvironment(f"{creator!r} is neither a class nor a function")
    if isinstance(creator, type):
        makes_batch = issubclass(creator, gymnasium.vector.VectorEnv)
    else:
        makes_batch = "num_envs" in inspect.signature(creator).parameters
    if makes_batch:
        return EnvSpec("Custom-v0", vector_entry_point=creator)
    return EnvSpec("Custom-v0", entry_point=creator)
