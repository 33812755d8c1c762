"""An algorithm is a loss, and a way of reusing a rollout."""

# By reference, so that a config can be checked without importing TensorFlow.
ALGORITHMS = {"a3c": "a3c.algorithms.a3c:A3C"}
