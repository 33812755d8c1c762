"""Batching `info` entries whose shape differs from one environment to the next."""

from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv


class RaggedInfo(VectorEnv):
    """Gymnasium would fail on these, naming no environment, or else broadcast them in silence."""

    def _add_info(self, vector_infos: dict[str, Any], env_info: Any, env_num: int) -> Any:
        for key in env_info:
            batch = vector_infos.get(key)
            if isinstance(batch, np.ndarray) and not _fits(env_info[key], batch):
                vector_infos[key] = np.fromiter(batch, object, len(batch))
        return super()._add_info(vector_infos, env_info, env_num)


class InTurnVectorEnv(RaggedInfo, SyncVectorEnv):
    """Environments of this process, stepped one after the other."""


def _fits(value: Any, batch: np.ndarray) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape == batch.shape[1:] or batch.dtype.hasobject
