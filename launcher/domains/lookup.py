"""Finds the domain that an environment chooses."""

import contextlib
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper

from a3c import plugins
from envs.lookup import creator_of, find_spec
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from launcher.domains.base import Domain
from launcher.domains.gymnasium import GymnasiumDomain

_ATTRIBUTE = "a3c_domain"
_BUILT_IN: dict[Any, str] = {  # by reference, so that each is imported only for its own runs
    "planning": "launcher.planning.domain:PlanningDomain",
    "trading": "launcher.trading.domain:TradingDomain",
    "game": "launcher.domains.games:GameDomain",
}
_TASKS = {
    "trading": "Trading-v0",
    "planning": "a planning problem, such as TSP-v0",
    "game": "a game of several agents",
}


def find_domain(settings: EnvSettings) -> Domain:
    """Returns the environment's domain. For a factory or a wrapper, it builds one to see."""
    if domain := declared_domain(settings.id):
        return domain
    with environments.probe(settings) as batch:
        env = environments.first_of(batch)
        while not hasattr(env, _ATTRIBUTE) and isinstance(env, gymnasium.Wrapper):
            env = env.env
        return _instantiate(getattr(env, _ATTRIBUTE, GymnasiumDomain))


def declared_domain(env_id: Any) -> Domain | None:
    """Returns the domain, if the environment's class or function tells it without being called."""
    creator: Any = None
    with contextlib.suppress(Exception):  # building the environment will report it
        creator = creator_of(find_spec(env_id))
    if hasattr(creator, _ATTRIBUTE):
        return _instantiate(getattr(creator, _ATTRIBUTE))
    bases = set(getattr(creator, "__mro__", ()))
    is_wrapper = bases & {gymnasium.Wrapper, VectorWrapper}
    return GymnasiumDomain() if bases & {gymnasium.Env, VectorEnv} and not is_wrapper else None


def describe_task(name: str) -> str:
    """Returns words for the environments of the domain that has this name."""
    return _TASKS.get(name, f"of the domain {name}")


def _instantiate(choice: Any) -> Domain:
    return plugins.instantiate(_ATTRIBUTE, _BUILT_IN.get(choice, choice), Domain)
