"""Builds environments, as batches behind Gymnasium's `VectorEnv`. It imports no TensorFlow."""

import functools
import importlib
from typing import Any

import gymnasium

from envs.problems import ProblemEnv, ProblemVectorEnv

__all__: list[str] = []


def _problem(name: str, **kwargs: Any) -> Any:
    planning = importlib.import_module("envs.planning")  # only now, since Numba is slow to load
    return getattr(planning, name)(**kwargs)


def _make_problem(name: str, **kwargs: Any) -> ProblemEnv:
    return ProblemEnv(_problem(name, **kwargs))


def _make_problems(name: str, num_envs: int, **kwargs: Any) -> ProblemVectorEnv:
    return ProblemVectorEnv(_problem(name, **kwargs), num_envs)


gymnasium.register(
    "Trading-v0",
    entry_point="envs.trading.env:TradingEnv",
    vector_entry_point="envs.trading.env:TradingVectorEnv",
)
for _name in ("TSP", "JobShop"):
    gymnasium.register(
        f"{_name}-v0",
        entry_point=functools.partial(_make_problem, _name),
        vector_entry_point=functools.partial(_make_problems, _name),
    )
