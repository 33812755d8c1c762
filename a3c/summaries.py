"""Writing TensorBoard events."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram.metadata import create_summary_metadata

from a3c.networks.weights import Weights

_HISTOGRAM = create_summary_metadata(display_name=None, description=None).SerializeToString()


class Summaries:
    def __init__(self, directory: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(directory), flush_millis=5000)

    def model(self, weights: Weights, graph: tf.Graph | None) -> None:
        rows = [f"| `{name}` | {tuple(variable.shape)} |" for name, variable in weights.items()]
        with self._writer.as_default(step=0):
            tf.summary.text("model", "\n".join(["| Variable | Shape |", "|---|---|", *rows]))
            if graph is not None:
                tf.summary.graph(graph)

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        with self._writer.as_default(step=step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def histograms(self, step: int, weights: Weights) -> None:
        with self._writer.as_default(step=step):
            for name, variable in weights.items():
                tf.summary.write(name, _buckets(variable.numpy()), metadata=_HISTOGRAM)

    def filmstrip(self, step: int, frames: Sequence[np.ndarray], columns: int = 4) -> None:
        """One picture of [H, W, C] frames, in reading order."""
        tiles = [np.pad(frame, [(1, 1), (1, 1), (0, 0)], constant_values=128) for frame in frames]
        columns = min(columns, len(tiles))
        tiles += [np.full_like(tiles[0], 128)] * (-len(tiles) % columns)
        rows = [
            np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)
        ]
        with self._writer.as_default(step=step):
            tf.summary.image("episode/picture", np.vstack(rows)[np.newaxis])

    def close(self) -> None:
        self._writer.close()


def _buckets(values: np.ndarray) -> np.ndarray:
    """`tf.summary.histogram` builds a one-hot matrix: 400 MB for a large layer."""
    counts, edges = np.histogram(values.astype(np.float64), bins=30)
    return np.stack([edges[:-1], edges[1:], counts], axis=1)
