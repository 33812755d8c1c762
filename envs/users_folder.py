"""Adds a user's own `envs` folder to this package, which would otherwise hide it."""

import pkgutil
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_OURS = Path(__file__).parent


def include(package: ModuleType) -> None:
    """Makes the user's modules importable from `package`, and runs their `__init__.py` in it."""
    # A second copy of a3c-lab may be on the path, as a checkout is beside an installed one.
    places = [path for path in sys.path if not Path(path, "envs", Path(__file__).name).exists()]
    if not (theirs := PathFinder.find_spec("envs", places)):
        return
    folders = [str(Path(folder).absolute()) for folder in theirs.submodule_search_locations or ()]
    put_ours_first(package, folders)
    if theirs.origin:
        _run_initializer(theirs, package)


def put_ours_first(package: ModuleType, folders: list[str]) -> None:
    """Sets where the package's modules are found, and warns of a user's that ours hide."""
    package.__path__ = [str(_OURS), *folders]
    ours = {module.name for module in pkgutil.iter_modules([str(_OURS)])}
    for folder in folders:
        for name in sorted(ours & {path.stem for path in Path(folder).iterdir()}):
            if Path(folder, f"{name}.py").exists() or any(Path(folder, name).glob("*.py")):
                message = f"a3c-lab's own envs.{name} hides the one in {folder}. Rename yours"
                warnings.warn(message, stacklevel=1)


def _run_initializer(theirs: Any, package: ModuleType) -> None:
    del package.__all__  # or `from envs import *` would give none of the user's names
    package.__file__ = theirs.origin
    try:
        theirs.loader.exec_module(package)
    except (Exception, SystemExit) as error:
        message = f"{theirs.origin} failed: {type(error).__name__}: {error}"
        if (first := PathFinder.find_spec("envs")) and first.origin == theirs.origin:
            raise ImportError(message, name="envs") from error
        # Python would not have run this file, so only a run that uses it should fail.
        failure = _Failure(message)
        vars(package).update(__path__=[str(_OURS)], __getattr__=failure.attribute)
        sys.meta_path.append(failure)


class _Failure:
    """Tells whoever imports the user's names why they are missing."""

    def __init__(self, message: str) -> None:
        self._message = message

    def attribute(self, name: str) -> None:
        raise AttributeError(self._message)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.rpartition(".")[0] == "envs":
            raise ImportError(self._message)
        return None
