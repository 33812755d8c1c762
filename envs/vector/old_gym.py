"""Adapts environments written for old Gym, whose `step` returns four values."""

import inspect
from typing import Any

import gymnasium
from gymnasium import spaces

from envs.randomness import seed_members
from envs.vector.contract import ContractError


def adapt(env: Any) -> gymnasium.Env:
    """Gives any environment Gymnasium's API. Only a step tells the two apart, so it wraps all."""
    for needed in ("reset", "step", "observation_space", "action_space"):
        if getattr(env, needed, None) is None:
            raise TypeError(f"{type(env).__name__} is not an environment: it has no {needed}")
    return EitherApi(env if isinstance(env, gymnasium.Env) else _Foreign(env), env)


class _Foreign(gymnasium.Env):
    """Presents an object that is no `gymnasium.Env` to Gymnasium's wrappers."""

    def __init__(self, env: Any) -> None:
        self.observation_space = _convert_space(env.observation_space)
        self.action_space = _convert_space(env.action_space)
        self.render_mode = getattr(env, "render_mode", None)
        self.action_masks = getattr(env, "action_masks", None)
        self._env = env

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


class EitherApi(gymnasium.Wrapper):
    """Takes what `reset` and `step` return in either API."""

    def __init__(self, env: gymnasium.Env, original: Any) -> None:
        super().__init__(env)
        self._original = original
        parameters = inspect.signature(original.reset).parameters.values()
        self._reset_takes_seed = any(
            p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters
        )

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """Leaves this wrapper out, or Gymnasium would take it for the first registered one."""
        return self.env.spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        arguments: dict[str, Any] = {} if options is None else {"options": options}
        if seed is not None:
            seed_members(self.unwrapped, seed)
            if self._reset_takes_seed:
                arguments["seed"] = seed
            elif callable(getattr(self._original, "seed", None)):
                self._original.seed(seed)
        result = self._original.reset(**arguments)
        return result if self._includes_info(result) else (result, {})

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self._original.step(action)
        if type(result) is tuple and len(result) == 5:
            return result
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise ContractError("step() should return five values, or four as in old Gym")
        if len(result) == 5:
            return tuple(result)
        observation, reward, done, info = result
        info = info or {}
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def _includes_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            return False
        # A Tuple observation that ends in a Dict looks just like (observation, info).
        return not (
            isinstance(self.observation_space, spaces.Tuple) and result in self.observation_space
        )


def _convert_space(space: Any) -> Any:
    """Converts a Gym space, which has the name and attributes of Gymnasium's."""
    if isinstance(space, spaces.Space):
        return space
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Tuple":
            return spaces.Tuple(map(_convert_space, space.spaces))
        case "Dict":
            return spaces.Dict({key: _convert_space(part) for key, part in space.spaces.items()})
    raise TypeError(f"unsupported space {space!r}")
