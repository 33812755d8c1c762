"""Holds the options of TensorFlow's servers and sessions, and a cheap way to call a session."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.python.framework.c_api_util import tf_buffer

# What a session raises when a server has died, or been replaced.
LOST_CONNECTION = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


def session_config(threads: int, device_filters: Sequence[str] = ()) -> tf.compat.v1.ConfigProto:
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=1,
        device_count={"GPU": 0},
        device_filters=device_filters,
    )
    # The graph optimizer finds nothing to improve, and delays the first run of each fetch.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def resending(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Makes a call to a session, and repeats it if a server mistook it for a duplicate.

    TensorFlow draws a request's id from a 32-bit seed, and a server remembers the last 100,000. So
    it refuses one request in about 40,000, before running any of it.
    """
    while True:
        try:
            return call(*arguments, **options)
        except tf.errors.AbortedError as error:
            if "request was received twice" not in error.message:
                raise


class SessionCall:
    """Runs fixed feeds and fetches, without the 200 microseconds in which `run` parses them."""

    def __init__(
        self,
        session: tf.compat.v1.Session,
        feeds: Sequence[tf.Tensor],
        fetches: Sequence[tf.Tensor],
    ) -> None:
        self._session = session
        self._feeds = [(feed._as_tf_output(), feed.dtype.as_numpy_dtype) for feed in feeds]
        self._fetches = [fetch._as_tf_output() for fetch in fetches]

    def __call__(
        self, values: Sequence[ArrayLike], timeout: float | None = None
    ) -> list[np.ndarray]:
        """Feeds one value for each feed, and returns one array for each fetch."""
        pairs = zip(self._feeds, values, strict=True)
        fed = {feed: np.asarray(value, dtype) for (feed, dtype), value in pairs}
        options = tf.compat.v1.RunOptions(timeout_in_ms=math.ceil(1000 * (timeout or 0)))
        with tf_buffer(options.SerializeToString()) as buffer:
            return resending(
                self._session._call_tf_sessionrun, buffer, fed, self._fetches, [], None
            )
