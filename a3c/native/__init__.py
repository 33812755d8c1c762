"""Runs the small built-in networks in compiled kernels, since calling TensorFlow costs more."""
