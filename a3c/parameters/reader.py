"""Reads weights out of a checkpoint, without a session."""

import contextlib
import glob
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from a3c.errors import InputError
from a3c.networks.weights import Weights, weight_shapes
from a3c.parameters.layout import Shapes
from a3c.storage.checkpoints import unreadable


class ShapeMismatch(InputError):
    """Says that a checkpoint is undamaged, but holds another network."""


def load_weights(checkpoint: Path, weights: Weights, *, partial: bool = False) -> dict[str, str]:
    """Assigns the checkpoint's values. With `partial`, returns what was skipped, and why."""
    shapes = weight_shapes(weights)
    skipped = _mismatches(checkpoint, shapes)
    if not partial or skipped.keys() >= weights.keys():
        check_shapes(checkpoint, shapes)
    with reading(checkpoint) as path:
        reader = tf.train.load_checkpoint(path)
        values = {name: reader.get_tensor(name) for name in weights if name not in skipped}
    for name, value in values.items():
        weights[name].assign(value)
    return skipped


def check_shapes(checkpoint: Path, shapes: Shapes) -> None:
    """Raises `ShapeMismatch` unless the checkpoint holds exactly these variables."""
    mismatches = [f"{name} {why}" for name, why in _mismatches(checkpoint, shapes).items()]
    if mismatches:
        more = f", and {len(mismatches) - 1} more differ" if len(mismatches) > 1 else ""
        raise ShapeMismatch(
            f"checkpoint {checkpoint} holds a network of another shape: {mismatches[0]}{more}"
        )


@contextlib.contextmanager
def reading(checkpoint: Path) -> Iterator[str]:
    """Yields the path to pass to TensorFlow, and turns its errors into a short one."""
    try:
        if glob.escape(str(checkpoint)) == str(checkpoint) and "\\" not in str(checkpoint):
            yield str(checkpoint)
            return
        with tempfile.TemporaryDirectory() as plain:  # TensorFlow would take "lr[0.1]" for a glob
            link = Path(plain, "checkpoints")
            link.symlink_to(checkpoint.parent.absolute())
            yield str(link / checkpoint.name)
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError) as error:
        # The Saver wraps the cause in paragraphs of advice; the innermost error is the plain one.
        cause: BaseException = error
        while cause.__context__ is not None and isinstance(cause.__context__, tf.errors.OpError):
            cause = cause.__context__
        reason = str(cause).strip().partition("\n")[0][:200]
        raise unreadable(checkpoint, reason) from error


def _mismatches(checkpoint: Path, shapes: Shapes) -> dict[str, str]:
    with reading(checkpoint) as path:
        stored = tf.train.load_checkpoint(path).get_variable_to_shape_map()
    mismatches = {}
    for name, shape in shapes.items():
        if name not in stored:
            mismatches[name] = "is not in the checkpoint"
        elif tuple(stored[name]) != shape:
            mismatches[name] = f"is {tuple(stored[name])} there and {shape} here"
    scopes = tuple({name.partition("/")[0] + "/" for name in shapes})
    for name in sorted(stored):
        if name.startswith(scopes) and name not in shapes:
            mismatches[name] = "is only in the checkpoint"
    return mismatches
