"""Batches `info` entries whose shape or type differs between environments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

_NUMBERS = {bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}


class RaggedInfo(VectorEnv):
    """Batches `info` entries of any mix of types.

    Gymnasium forces each entry into the first one's type: after a 0, it stores 0.5 as 0.
    """

    def _add_info(self, vector_infos: dict[str, Any], env_info: Any, env_num: int) -> Any:
        if not env_info:
            return vector_infos
        given = {key: value for key, value in env_info.items() if value is not None}
        for key, value in given.items():
            batch = vector_infos.get(key)
            if isinstance(batch, np.ndarray) and not _fits(value, batch):
                vector_infos[key] = np.fromiter(batch, object, len(batch))
        return super()._add_info(vector_infos, given, env_num)

    def _add_infos(self, vector_infos: dict[str, Any], infos: Sequence[dict[str, Any]]) -> None:
        """Adds every environment's. A number that all of them give is batched in one go."""
        done = set()
        for key, first in infos[0].items():
            if type(first) in _NUMBERS and key not in vector_infos:
                values = [info.get(key) for info in infos]
                if len(set(map(type, values))) == 1:
                    vector_infos[key] = np.array(values, type(first))
                    vector_infos[f"_{key}"] = np.ones(len(values), bool)
                    done.add(key)
        for index, info in enumerate(infos):
            if len(info) > len(done):
                self._add_info(vector_infos, {k: info[k] for k in info if k not in done}, index)


def _fits(value: Any, batch: np.ndarray) -> bool:
    dtype, shape = getattr(value, "dtype", type(value)), getattr(value, "shape", ())
    return batch.dtype.hasobject or (batch.dtype == dtype and batch.shape[1:] == shape)
