"""Holds the options of TensorFlow's sessions, and a cheap way to call one."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike


def session_config(threads: int) -> tf.compat.v1.ConfigProto:
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=1,
        device_count={"GPU": 0},
    )
    # The graph optimizer finds nothing to improve, and delays the first run of each fetch.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


class SessionCall:
    """Runs fixed feeds and fetches, without the 200 microseconds in which `run` parses them."""

    def __init__(self, feeds: Sequence[tf.Tensor], fetches: Sequence[tf.Tensor]) -> None:
        self._feeds = [(feed._as_tf_output(), feed.dtype.as_numpy_dtype) for feed in feeds]
        self._fetches = [fetch._as_tf_output() for fetch in fetches]

    def __call__(
        self, session: tf.compat.v1.Session, values: Sequence[ArrayLike]
    ) -> list[np.ndarray]:
        """Feeds one value for each feed, and returns one array for each fetch."""
        pairs = zip(self._feeds, values, strict=True)
        fed = {feed: np.asarray(value, dtype) for (feed, dtype), value in pairs}
        return session._call_tf_sessionrun(None, fed, self._fetches, [], None)
