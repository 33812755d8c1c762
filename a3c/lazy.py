"""Stands in for TensorFlow and Keras until they are used.

An algorithm's file takes them from here, so that its settings can be read without importing them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from a3c.runtime import import_tensorflow

__all__ = ["keras", "tf"]


class _Module:
    """Imports a module on first use. `lazy_loader.load` would put itself in `sys.modules`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        import_tensorflow()
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras, tf = _Module("keras"), _Module("tensorflow")
