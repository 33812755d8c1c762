"""Checks what a user's environment returns, and converts its harmless habits to one form.

The runner adds the checks that are cheaper on a whole rollout, and names the step of any error.
"""

import reprlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import (
    AutoresetMode,
    SyncVectorEnv,
    VectorActionWrapper,
    VectorEnv,
    VectorWrapper,
)
from gymnasium.vector.utils import batch_space

from envs.vector.closing import close_all
from envs.vector.wrappers import layers, set_on_layers

_ENDINGS_CHECKED = 100  # steps in which an episode ends


class ContractError(gymnasium.error.Error):
    """An environment has returned something other than what it declares."""


def fit_observation(space: Any, value: Any, *, copy: bool = True, key: str = "") -> Any:
    """Returns an observation as arrays of the space's types and shapes, or raises."""
    shape, dtype = space.shape, space.dtype
    if shape is None:
        return _fit_parts(space, value, copy, key)
    try:
        array = np.array(value, dtype, copy=copy or None)
    except (TypeError, ValueError, OverflowError):
        raise _misfit(key, reprlib.repr(value), space) from None
    if array.shape != shape:
        raise _misfit(key, "None" if value is None else f"of shape {array.shape}", space)
    is_cast = dtype.kind != "f" and getattr(value, "dtype", None) != dtype
    if is_cast and not np.array_equal(array, value):
        raise _misfit(key, reprlib.repr(value), space)
    return array


def readable_part(space: Any) -> Any:
    """Returns the space without those keys of a Dict that no network can read, such as text.

    It warns of each, unless nothing would be left.
    """
    if not isinstance(space, spaces.Dict):
        return space
    parts = {key: readable_part(part) for key, part in space.items()}
    kept = {key: part for key, part in parts.items() if _is_readable(part)}
    if not kept or kept == space.spaces:
        return space
    for key in [key for key in parts if key not in kept]:
        kind = type(space[key]).__name__
        warnings.warn(
            f"The observation's {key!r} is left out: no network reads a {kind}", stacklevel=1
        )
    return spaces.Dict(kept)


def _is_readable(space: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return all(map(_is_readable, parts))
    return isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    )


def fit_unless_terminal(space: Any, value: Any, is_terminal: bool, last: Any) -> Any:
    """Fits an observation. Nothing reads a terminal one, so `last` replaces one such as None."""
    try:
        return fit_observation(space, value)
    except ContractError:
        if is_terminal:
            return last
        raise


def _fit_parts(space: Any, value: Any, copy: bool, key: str) -> Any:
    def fit(name: Any) -> Any:
        return fit_observation(space[name], value[name], copy=copy, key=f"{key}[{name!r}]")

    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping):
            raise _misfit(key, f"a {type(value).__name__}", space)
        if missing := [name for name in space.spaces if name not in value]:
            raise ContractError(f"the observation{key} lacks the key {missing[0]!r} of its space")
        return {name: fit(name) for name in space.spaces}
    if isinstance(space, spaces.Tuple):
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
            raise _misfit(key, reprlib.repr(value), space)
        return tuple(map(fit, range(len(space))))
    return value  # its space is refused before training


def _misfit(key: str, found: str, space: Any) -> ContractError:
    return ContractError(f"the observation{key} is {found}, which does not fit {space}")


def as_number(value: Any, name: str = "the reward") -> float:
    """Returns a number, which may have come in an array of one."""
    try:
        return float(value if isinstance(value, (float, int)) else np.asarray(value).item())
    except (TypeError, ValueError):
        raise ContractError(f"{name} is {reprlib.repr(value)}, and should be one number") from None


def as_flag(value: Any, name: str) -> bool:
    try:
        return bool(value)
    except ValueError:
        raise ContractError(f"{name} is {reprlib.repr(value)}, and should be one flag") from None


def _as_info(info: Any) -> dict[str, Any]:
    if not info:
        return {}
    if not isinstance(info, Mapping):
        raise ContractError(f"info is a {type(info).__name__}, and should be a dict")
    return dict(info)


def _find_masks(env: Any) -> Callable[[], Any] | None:
    """Returns the outermost `action_masks` method, which is sb3-contrib's way to give masks."""
    is_remapped = False
    for layer in layers(env):
        if callable(method := getattr(layer, "action_masks", None)):
            if not is_remapped and layer.action_space == env.action_space:
                return method
            return _refuse_masks  # which is not called if `info` has a mask
        is_remapped |= isinstance(layer, gymnasium.ActionWrapper | VectorActionWrapper)
    return None


def _refuse_masks() -> None:
    raise ContractError(
        "a wrapper changes the actions, so the action_masks() below it may not fit them. Give that "
        "wrapper an action_masks() method for its own actions"
    )


class CheckedEnv(gymnasium.Wrapper):
    """Checks one environment. It copies observations, since the next step may overwrite them."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.as_given = env
        self.observation_space = self._space = readable_part(env.observation_space)
        self._masks = _find_masks(env)
        self._form = self._space.shape, self._space.dtype

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._last = fit_observation(self._space, observation)
        return self._last, self._with_mask(_as_info(info))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # A value in the usual form skips its conversion, which would slow a fast environment.
        if not (type(terminated) is type(truncated) is bool):
            terminated = as_flag(terminated, "terminated")
            truncated = as_flag(truncated, "truncated")
        if type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._form:
            self._last = observation.copy()
        else:
            self._last = fit_unless_terminal(self._space, observation, terminated, self._last)
        if type(reward) is not float:
            reward = as_number(reward)
        info = _as_info(info) if info else {}
        if self._masks and not (terminated or truncated):
            info = self._with_mask(info)
        return self._last, reward, terminated, truncated, info

    def close(self) -> None:
        close_all([self.env])

    def set_attributes(self, values: Mapping[str, Any]) -> None:
        set_on_layers(self.env, values)

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._masks and "action_mask" not in info:
            info["action_mask"] = self._masks()
        return info


class CheckedVectorEnv(VectorWrapper):
    """Checks an environment that is natively a batch."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode == AutoresetMode.DISABLED:
            close_all([env])
            raise ValueError("its autoreset_mode is DISABLED, and must be NEXT_STEP or SAME_STEP")
        self.metadata = {**env.metadata, "autoreset_mode": mode}
        self._resets_late = mode == AutoresetMode.NEXT_STEP
        self._shape = (env.num_envs,)
        self.single_observation_space = readable_part(env.single_observation_space)
        self._space = batch_space(self.single_observation_space, env.num_envs)
        self._masks = _find_masks(env) or _masks_of_members(env.unwrapped)
        self._endings_to_check = _ENDINGS_CHECKED

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(**arguments)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise ContractError("reset() should return the observations and an info")
        self._ended = np.zeros(self._shape, bool)
        return fit_observation(self._space, result[0], copy=False), self._info(result[1])

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = self.env.step(actions)
        if len(result) != 5:
            raise ContractError(f"step() returned {len(result)} values, and should return 5")
        observations = fit_observation(self._space, result[0], copy=False)
        rewards, info = self._for_each(result[1], "the reward"), self._info(result[4])
        terminated = self._flags(result[2], "terminated")
        truncated = self._flags(result[3], "truncated")
        if self._endings_to_check:
            self._check_resetting(terminated, truncated, info)
        return observations, rewards, terminated, truncated, info

    def close(self, **_: Any) -> None:
        close_all([self.env])

    def _for_each(self, values: Any, name: str) -> np.ndarray:
        array = np.asarray(values)
        if array.shape == self._shape:
            return array
        if array.size != self.num_envs:
            expected = f"one number for each of {self.num_envs} environments"
            raise ContractError(f"{name} has shape {array.shape}, and should have {expected}")
        return array.reshape(self._shape)

    def _flags(self, values: Any, name: str) -> np.ndarray:
        flags = np.asarray(values, bool)
        return self._for_each(flags, name) if flags.ndim else np.full(self._shape, flags)

    def _info(self, info: Any) -> dict[str, Any]:
        info = _as_info(info)
        if self._masks and "action_mask" not in info:
            info["action_mask"] = np.asarray(self._masks())
        return info

    def _check_resetting(self, terminated: np.ndarray, truncated: np.ndarray, info: Any) -> None:
        """Compares the first endings with what `autoreset_mode` declares."""
        has_just_ended, self._ended = self._ended, terminated | truncated
        if not self._ended.any():
            return
        self._endings_to_check -= 1
        has_final = "final_obs" in info or "final_observation" in info
        if self._resets_late and (has_final or (has_just_ended & self._ended).any()):
            raise ContractError(
                "it should reset in the step after an episode ends. If it resets at once, set its "
                'metadata["autoreset_mode"] to AutoresetMode.SAME_STEP'
            )
        if not self._resets_late and "final_obs" not in info and (truncated & ~terminated).any():
            raise ContractError('an episode was truncated, and info has no "final_obs"')


def _masks_of_members(batch: VectorEnv) -> Callable[[], Any] | None:
    methods = list(map(_find_masks, batch.envs)) if isinstance(batch, SyncVectorEnv) else []
    found = list(filter(None, methods))
    return (lambda: [method() for method in found]) if found and found == methods else None
