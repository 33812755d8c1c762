"""Writes checkpoints."""

import contextlib
import errno
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from a3c.config.schedules import Counters
from a3c.networks.weights import Weights
from a3c.storage import checkpoints
from a3c.storage.checkpoints import Retention, adding_checkpoint, checkpoint_path, saved_steps
from a3c.storage.files import write_atomically

# TensorFlow keeps only the class of a system error, so each stands for its usual cause.
_ERRNO_OF = {
    tf.errors.ResourceExhaustedError: errno.ENOSPC,
    tf.errors.OutOfRangeError: errno.EFBIG,
    tf.errors.PermissionDeniedError: errno.EACCES,
    tf.errors.NotFoundError: errno.ENOENT,
    tf.errors.DataLossError: errno.EIO,
}


@contextlib.contextmanager
def raising_os_errors() -> Iterator[None]:
    """Turns TensorFlow's errors in writing a file into the `OSError` that Python would raise."""
    try:
        yield
    except tuple(_ERRNO_OF) as error:
        code = _ERRNO_OF[type(error)]
        raise OSError(code, os.strerror(code)) from error


class FastSaver(tf.compat.v1.train.Saver):
    """Writes variables by name, with no meta graph, into a directory that can be moved."""

    def __init__(self, variables: Mapping[str, tf.Variable]) -> None:
        # Unsharded, a checkpoint has one data file.
        super().__init__(dict(variables), sharded=False, max_to_keep=None, save_relative_paths=True)

    def save_in(
        self, session: tf.compat.v1.Session, directory: Path, step: int, retention: Retention
    ) -> None:
        """Adds a checkpoint to `directory`, and deletes those that `retention` does not keep."""
        # Outside its graph, the Saver would assume eager execution.
        with (
            adding_checkpoint(directory, step) as path,
            session.graph.as_default(),
            raising_os_errors(),
        ):
            self.save(session, str(path), write_meta_graph=False, write_state=False)
        _keep(directory, retention.kept(saved_steps(directory)))


def save_only(directory: Path, weights: Weights, counters: Counters) -> None:
    """Makes these local weights the one checkpoint in `directory`."""
    values = {name: variable.numpy() for name, variable in weights.items()}
    values |= {name: np.asarray(count) for name, count in vars(counters).items() if name != "own"}
    with adding_checkpoint(directory, counters.global_step) as path, raising_os_errors():
        tf.raw_ops.SaveV2(
            prefix=str(path),
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=list(map(tf.constant, values.values())),
        )
    _keep(directory, [counters.global_step])


def _keep(directory: Path, steps: list[int]) -> None:
    """Deletes all checkpoints but `steps`, and lists those in TensorFlow's state file."""
    # Only `tf.train.latest_checkpoint` reads that list. Our own code looks at the files.
    names = [checkpoint_path(directory, step).name for step in steps]
    state = tf.compat.v1.train.generate_checkpoint_state_proto(
        str(directory.absolute()), names[-1], names
    )
    for old in set(saved_steps(directory)) - set(steps):
        checkpoints.delete_checkpoint(checkpoint_path(directory, old))
    write_atomically(directory / checkpoints.STATE_FILE, str(state).encode())
