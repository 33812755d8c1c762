"""Holds the processes, the configuration, the run directory and the command line.

The public names are listed in `__init__.pyi`. They are imported on first use, so that `--help` is
instant and a hidden package can be explained.
"""

import lazy_loader

from launcher.shadowing import check_not_hidden, share_envs

__version__ = "0.3.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
share_envs()


def __getattr__(name: str) -> object:
    if name in __all__:
        check_not_hidden()
    return _load(name)
