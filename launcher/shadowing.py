"""Keeps a user's own folders from hiding our packages, whose names are common."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]


class _OurEnvsFinder:
    """Finds our `envs` before any other. It then adds the user's modules to itself."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_ROOT)]) if name == "envs" else None


def share_envs() -> None:
    """Makes `envs` hold both our modules and those of a user's folder of that name."""
    sys.meta_path.insert(0, _OurEnvsFinder)
    if (package := sys.modules.get("envs")) and "envs.users_folder" not in sys.modules:
        # The user's has been imported already, and so cannot be replaced.
        folders = list(getattr(package, "__path__", ()))
        package.__path__ = [str(_ROOT / "envs")]
        importlib.import_module("envs.users_folder").put_ours_first(package, folders)
        importlib.import_module("envs.gymnasium_ids")


def check_not_hidden() -> None:
    """Raises ImportError if `a3c` would be imported from somewhere else."""
    if spec := find_spec("a3c"):
        found = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
        if found.resolve() != _ROOT / "a3c":
            raise ImportError(
                f"{found} hides a3c-lab's own `a3c` package. Rename it, work from another "
                "directory, or use the `a3c-lab` command, which prefers the installed package"
            )
