"""Processes, configuration, the run directory and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from launcher.shadowing import check_not_hidden

if TYPE_CHECKING:
    from a3c.errors import InputError
    from launcher.evaluation import Evaluation, evaluate
    from launcher.exporting import export
    from launcher.launcher import Launcher
    from launcher.results import RunError, RunResult

__all__ = ["Evaluation", "InputError", "Launcher", "RunError", "RunResult", "evaluate", "export"]

# Imported on first use, so that `--help` is instant and a hidden package can be explained.
_MODULE_OF = {
    "Evaluation": "launcher.evaluation",
    "InputError": "a3c.errors",
    "Launcher": "launcher.launcher",
    "RunError": "launcher.results",
    "RunResult": "launcher.results",
    "evaluate": "launcher.evaluation",
    "export": "launcher.exporting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_not_hidden()
    return getattr(import_module(_MODULE_OF[name]), name)
