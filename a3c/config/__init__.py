"""Defines the config sections that this package reads. It imports no TensorFlow."""
