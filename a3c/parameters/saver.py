"""Writing checkpoints."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from a3c.parameters.checkpoints import (
    STATE_FILE,
    Retention,
    checkpoint_path,
    delete_checkpoint,
    saved_steps,
)


class FastSaver(tf.compat.v1.train.Saver):
    """Writes variables by name, with no meta graph, into a directory that can be moved."""

    def __init__(self, variables: Mapping[str, tf.Variable]) -> None:
        # Unsharded, the chief writes every file, so the servers need no disk of its.
        super().__init__(dict(variables), sharded=False, max_to_keep=None, save_relative_paths=True)

    def save_in(
        self, session: tf.compat.v1.Session, directory: Path, step: int, retention: Retention
    ) -> None:
        directory.mkdir(exist_ok=True)
        path = checkpoint_path(directory, step)
        with session.graph.as_default():  # outside it, the Saver would take the process for eager
            self.save(session, str(path), write_meta_graph=False, write_state=False)

        steps = saved_steps(directory)
        kept = retention.kept(steps)
        # For `tf.train.latest_checkpoint`. We go by the files themselves.
        names = [checkpoint_path(directory, step).name for step in kept]
        state = tf.compat.v1.train.generate_checkpoint_state_proto(
            str(directory.absolute()), names[-1], names
        )
        (directory / STATE_FILE).write_text(str(state))
        for old in set(steps) - set(kept):
            delete_checkpoint(checkpoint_path(directory, old))
