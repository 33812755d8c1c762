"""Finds the compiled version of a batch, if there is one that behaves as the batch does."""

import dataclasses
import inspect
import warnings
from typing import Any

import numba
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit
from numba.extending import is_jitted

from envs.compiled.classic_control import STAND_INS
from envs.lookup import load_creator
from envs.rendering.camera import EpisodeCamera
from envs.vector.contract import CheckedEnv, CheckedVectorEnv
from envs.vector.in_turn import InTurnVectorEnv
from envs.vector.old_gym import EitherApi
from envs.vector.scores import SCORE_WRAPPERS
from envs.vector.wrappers import layers

_TRANSPARENT = {CheckedEnv, CheckedVectorEnv, EitherApi, EpisodeCamera, TimeLimit, *SCORE_WRAPPERS}
_REPLACED = {"reset", "step", "action_masks"}


@dataclasses.dataclass
class CompiledBatch:
    """Holds what an environment's `a3c_compiled` method returns. See docs/environments.md."""

    reset: Any
    step: Any
    data: tuple[Any, ...]
    after_rollout: Any = lambda: None
    num_envs: int = 1
    step_limit: int | None = None


def offers_compiled(batch: VectorEnv) -> bool:
    """Says whether the environment under all wrappers has a compiled version of its own."""
    return hasattr(_all_layers(batch)[-1], "a3c_compiled")


def find_compiled(spec: EnvSpec, batch: VectorEnv) -> CompiledBatch | None:
    """Returns None if there is none, or if a wrapper, a subclass or a factory may have changed it.

    `batch` was built from `spec`, and has to be reset afterwards.
    """
    *wrappers, env = _all_layers(batch)
    offer = STAND_INS.get(type(env)) or _own_offer(type(env))
    creators = map(load_creator, filter(None, (spec.vector_entry_point, spec.entry_point)))
    if not (offer and type(env) in creators and _TRANSPARENT.issuperset(map(type, wrappers))):
        return None
    if (offered := offer(env, batch.num_envs)) is None:
        return None
    if "action_mask" in batch.reset(seed=0)[1]:
        warnings.warn("a3c_compiled() is not used, since it cannot give masks", stacklevel=1)
        return None
    specs: list[Any] = [one.spec for one in wrappers if type(one) is TimeLimit]
    limit = min((one.max_episode_steps for one in specs), default=None)
    return dataclasses.replace(_parse(offered), num_envs=batch.num_envs, step_limit=limit)


def _all_layers(batch: VectorEnv) -> list[Any]:
    *wrappers, env = layers(batch)
    return [*wrappers, *(layers(env.envs[0]) if type(env) is InTurnVectorEnv else [env])]


def _parse(offered: Any) -> CompiledBatch:
    match offered:
        case (reset, step, tuple(data), *optional) if len(optional) <= 1:
            if not all(is_jitted(one) or inspect.isfunction(one) for one in (reset, step)):
                raise ValueError("a3c_compiled() should return plain functions, and not methods")
            if not all(map(callable, optional)):
                raise ValueError("the fourth item from a3c_compiled() should be a function")
            reset, step = (one if is_jitted(one) else numba.njit(one) for one in (reset, step))
            return CompiledBatch(reset, step, data, *optional)
    raise ValueError("a3c_compiled() should return (reset, step, data), where data is a tuple")


def _own_offer(kind: type) -> Any:
    """Returns the class's `a3c_compiled`, unless a subclass has changed what it stands for."""
    for ancestor in kind.__mro__:
        if callable(offer := vars(ancestor).get("a3c_compiled")):
            return offer
        if _REPLACED & vars(ancestor).keys():
            break
    return None
