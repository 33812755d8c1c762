"""Detects a user's own folder that hides one of our packages, whose names are common."""

from importlib.util import find_spec
from pathlib import Path


def check_not_hidden() -> None:
    """Raises ImportError if `a3c` or `envs` would be imported from somewhere else."""
    ours = Path(__file__).resolve().parents[1]
    for name in ("a3c", "envs"):
        spec = find_spec(name)
        if spec is None:
            continue
        found = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
        if found.resolve() != ours / name:
            raise ImportError(
                f"{found} hides a3c-lab's own `{name}` package. Rename it, work from another "
                "directory, or use the `a3c-lab` command, which prefers the installed package"
            )
