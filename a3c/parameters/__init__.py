"""Holds the shared parameters and saves them. Only this folder uses `tf.compat.v1`."""
