"""Processes, configuration, the run directory and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from launcher.shadowing import check_not_hidden

if TYPE_CHECKING:
    from a3c.errors import InputError
    from envs.trading.backtest.result import Backtest
    from launcher.agent_strategy import AgentStrategy
    from launcher.backtesting import backtest
    from launcher.evaluation import Evaluation, evaluate
    from launcher.exporting import export
    from launcher.instances import Solution
    from launcher.launcher import Launcher
    from launcher.live_curve import LiveCurve
    from launcher.results import RunError, RunResult
    from launcher.series.sweep import sweep
    from launcher.series.sweep_result import Sweep
    from launcher.series.walk_forward import walk_forward
    from launcher.solving import solve
    from launcher.testing import FinalTest, final_test

__all__ = [
    "AgentStrategy",
    "Backtest",
    "Evaluation",
    "FinalTest",
    "InputError",
    "Launcher",
    "LiveCurve",
    "RunError",
    "RunResult",
    "Solution",
    "Sweep",
    "backtest",
    "evaluate",
    "export",
    "final_test",
    "solve",
    "sweep",
    "walk_forward",
]

# Imported on first use, so that `--help` is instant and a hidden package can be explained.
_MODULE_OF = {
    "AgentStrategy": "launcher.agent_strategy",
    "Backtest": "envs.trading.backtest.result",
    "Evaluation": "launcher.evaluation",
    "FinalTest": "launcher.testing",
    "InputError": "a3c.errors",
    "Launcher": "launcher.launcher",
    "LiveCurve": "launcher.live_curve",
    "RunError": "launcher.results",
    "RunResult": "launcher.results",
    "Solution": "launcher.instances",
    "Sweep": "launcher.series.sweep_result",
    "backtest": "launcher.backtesting",
    "evaluate": "launcher.evaluation",
    "export": "launcher.exporting",
    "final_test": "launcher.testing",
    "solve": "launcher.solving",
    "sweep": "launcher.series.sweep",
    "walk_forward": "launcher.series.walk_forward",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_not_hidden()
    return getattr(import_module(_MODULE_OF[name]), name)
