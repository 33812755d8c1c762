"""Makes metrics of entries in an episode's last `info`, such as whether it reached its goal."""

import math
import numbers
import reprlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from a3c.acting.faults import EnvironmentFault
from a3c.acting.infos import Info, entry_of

INFO_PREFIX = "info/"  # so that an entry named "time" or "loss" replaces no other metric


def from_info(metrics: Mapping[str, float]) -> dict[str, float]:
    """Returns those of an episode's metrics that came from its `info`, by their keys there."""
    return {
        name.removeprefix(INFO_PREFIX): value
        for name, value in metrics.items()
        if name.startswith(INFO_PREFIX)
    }


class RecordInfoMetrics(VectorWrapper):
    """Adds the entries at `keys` to each finished episode's metrics, with NaN for a missing one."""

    def __init__(self, env: VectorEnv, keys: Sequence[str]) -> None:
        super().__init__(env)
        self._keys = keys
        self._unwarned = set(keys)
        self._resets_late = env.metadata.get("autoreset_mode") != AutoresetMode.SAME_STEP

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "episode" in info:
            metrics = {INFO_PREFIX + key: np.full(self.num_envs, np.nan) for key in self._keys}
            for index in np.flatnonzero(info["_episode"]).tolist():
                for key, value in self._read(self._last_info(info), index).items():
                    metrics[INFO_PREFIX + key][index] = value
            info["episode"]["metrics"] = metrics
        return observations, rewards, terminated, truncated, info

    def _last_info(self, info: Info) -> Info:
        """Returns the info of the step itself, and not that of a reset which followed it."""
        last = info if self._resets_late else info.get("final_info")
        return last if isinstance(last, Mapping) else {}

    def _read(self, last: Info, index: int) -> dict[str, float]:
        found = {
            key: _as_number(entry_of(last[key], index), key, index)
            for key in self._keys
            if _is_given(last, key, index)
        }
        for key in sorted(self._unwarned - found.keys()):
            others = [str(n) for n in last if str(n)[:1] != "_" and _is_given(last, n, index)]
            warnings.warn(
                f"env.info_metrics: an episode's last info has no {key!r}, so such episodes are "
                f"left out of that metric. It has {', '.join(others) or 'no keys'}",
                stacklevel=1,
            )
            self._unwarned.remove(key)
        return found


def _is_given(info: Info, key: Any, index: int) -> bool:
    return key in info and (f"_{key}" not in info or bool(info[f"_{key}"][index]))


def _as_number(value: Any, key: str, index: int) -> float:
    """Returns a flag or a number as a float. One that is not finite counts as missing."""
    number = (
        value.item() if isinstance(value, np.ndarray | np.generic) and value.size == 1 else value
    )
    if not isinstance(number, numbers.Real):
        problem = f"info[{key!r}] is {reprlib.repr(value)}, and env.info_metrics needs a number"
        raise EnvironmentFault(index, problem)
    return float(number) if math.isfinite(number) else math.nan
