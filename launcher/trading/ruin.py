"""Marks the evaluation episodes that end in ruin, which a clipped reward does not show."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper

RUINED = "ruined"  # the name of the episode's metric


class RecordRuin(VectorWrapper):
    """Adds to each finished episode's metrics whether its account lost everything."""

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        last = info.get("final_info", info)
        if "episode" in info and "equity" in last:
            ruined = np.asarray(last["equity"] <= 0, float)
            info["episode"]["metrics"] = info["episode"].get("metrics", {}) | {RUINED: ruined}
        return observations, rewards, terminated, truncated, info
