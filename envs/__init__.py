"""Environments, as batches behind Gymnasium's `VectorEnv`. Imports without TensorFlow."""

__all__: list[str] = []
