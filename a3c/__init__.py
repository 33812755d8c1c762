"""Holds the networks, algorithms and shared parameters. It knows spaces, but no environment.

The public names are listed in `__init__.pyi`. They are imported on first use, so that the launcher
can read this package's settings without TensorFlow.
"""

import lazy_loader

from a3c.runtime import import_tensorflow

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__ and name != "InputError":
        import_tensorflow()
    return _load(name)
