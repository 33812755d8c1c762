"""Reads and writes the files of a run. It imports no TensorFlow."""
