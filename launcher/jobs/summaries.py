"""Writes TensorBoard events."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorboard.plugins.histogram.metadata import create_summary_metadata

from a3c.networks.weights import Weights

_HISTOGRAM = create_summary_metadata(display_name=None, description=None).SerializeToString()


class Summaries:
    """Writes one task's events."""

    def __init__(self, directory: Path) -> None:
        try:
            self._writer = tf.summary.create_file_writer(str(directory), flush_millis=5000)
        except tf.errors.OpError:
            self._writer = tf.summary.create_noop_writer()

    def model(self, weights: Weights, graph: tf.Graph | None) -> None:
        rows = [f"| `{name}` | {tuple(variable.shape)} |" for name, variable in weights.items()]
        with self._writing(0):
            tf.summary.text("model", "\n".join(["| Variable | Shape |", "|---|---|", *rows]))
            if graph is not None:
                tf.summary.graph(graph)

    def scalars(self, step: int, group: str, values: Mapping[str, float]) -> None:
        with self._writing(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)

    def histograms(self, step: int, samples: Mapping[str, ArrayLike]) -> None:
        with self._writing(step):
            for name, values in samples.items():
                tf.summary.write(name, _buckets(np.asarray(values)), metadata=_HISTOGRAM)

    def filmstrip(self, step: int, frames: Sequence[np.ndarray]) -> None:
        """Writes one picture of [H, W, C] frames, in reading order."""
        tiles = [np.pad(frame, [(1, 1), (1, 1), (0, 0)], constant_values=128) for frame in frames]
        columns = min(4, len(tiles))
        tiles += [np.full_like(tiles[0], 128)] * (-len(tiles) % columns)
        rows = [
            np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)
        ]
        with self._writing(step):
            tf.summary.image("episode/picture", np.vstack(rows)[np.newaxis])

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            self._writer.close()

    @contextlib.contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        """Writes at `step`. A full disk loses the events, and does not end the run."""
        with contextlib.suppress(tf.errors.OpError), self._writer.as_default(step=step):
            yield


def _buckets(values: np.ndarray) -> np.ndarray:
    """Counts with NumPy, since `tf.summary.histogram` takes 400 MB for a large layer."""
    counts, edges = np.histogram(values.astype(np.float64), bins=30)
    return np.stack([edges[:-1], edges[1:], counts], axis=1)
