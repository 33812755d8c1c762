"""Registers the ids of the built-in environments with Gymnasium."""

import functools
import pkgutil
from typing import Any

import gymnasium

from envs.problems import ProblemEnv, ProblemVectorEnv


def _make_problem(reference: str, num_envs: int | None = None, **kwargs: Any) -> Any:
    problem = pkgutil.resolve_name(reference)(**kwargs)  # only now, since Numba is slow to load
    return ProblemEnv(problem) if num_envs is None else ProblemVectorEnv(problem, num_envs)


gymnasium.register(
    "Trading-v0",
    entry_point="envs.trading.env:TradingEnv",
    vector_entry_point="envs.trading.env:TradingVectorEnv",
)
for _name in ("TSP", "JobShop"):
    _make = functools.partial(_make_problem, f"envs.planning:{_name}")
    gymnasium.register(f"{_name}-v0", entry_point=_make, vector_entry_point=_make)
