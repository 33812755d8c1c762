"""Starts, watches and restarts a run's processes."""
