"""Defines the value of `run.callbacks`."""

from typing import Any

Callbacks = list[Any]
