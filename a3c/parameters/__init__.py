"""The shared parameters and their checkpoints. The only place that uses `tf.compat.v1`."""
