"""Holds the options of TensorFlow's servers and sessions."""

from collections.abc import Sequence

import tensorflow as tf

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
