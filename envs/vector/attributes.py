"""Reads and sets attributes of the environments in a batch of any kind."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from envs.vector.games import GameVectorEnv
from envs.vector.in_turn import InTurnVectorEnv
from envs.vector.subprocesses import SubprocessVectorEnv
from envs.vector.wrappers import owner_of, set_on_layers


def read_attribute(batch: VectorEnv, name: str) -> Any:
    """Returns the first environment's value, or raises `AttributeError`."""
    if isinstance(batch.unwrapped, AsyncVectorEnv):
        return batch.unwrapped.get_attr(name)[0]
    return getattr(owner_of(_members(batch)[0], name), name)


def set_attributes(batch: VectorEnv, values: Mapping[str, Any]) -> None:
    """Sets attributes on each environment, or raises `AttributeError` for one that it lacks."""
    bare = batch.unwrapped
    if isinstance(bare, SubprocessVectorEnv | InTurnVectorEnv):
        bare.call("set_attributes", values)
    elif isinstance(bare, AsyncVectorEnv):  # a user's own
        for name, value in values.items():
            bare.get_attr(name)
            bare.set_attr(name, [value] * bare.num_envs)
    else:
        for member in _members(batch):
            set_on_layers(member, values)


def _members(batch: VectorEnv) -> list[Any]:
    bare = batch.unwrapped
    if isinstance(bare, GameVectorEnv):
        return bare.games
    return bare.envs if isinstance(bare, SyncVectorEnv) else [batch]
