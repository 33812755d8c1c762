"""Defines the kinds of task, and builds their environments."""
