"""Processes, configuration, the run directory and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from launcher.shadowing import check_not_hidden

if TYPE_CHECKING:
    from a3c.errors import InputError
    from envs.trading.backtest.result import Backtest
    from launcher.agents.evaluate import Evaluation, evaluate
    from launcher.agents.export import export
    from launcher.monitoring.live_curve import LiveCurve
    from launcher.planning.final_test import FinalTest, final_test
    from launcher.planning.instances import Solution
    from launcher.planning.solve import solve
    from launcher.runs.result import RunError, RunResult
    from launcher.series.sweep import sweep
    from launcher.series.sweep_result import Sweep
    from launcher.series.walk_forward import walk_forward
    from launcher.trading.backtest import backtest
    from launcher.trading.strategy import AgentStrategy
    from launcher.training.launcher import Launcher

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
    "AgentStrategy": "launcher.trading.strategy",
    "Backtest": "envs.trading.backtest.result",
    "Evaluation": "launcher.agents.evaluate",
    "FinalTest": "launcher.planning.final_test",
    "InputError": "a3c.errors",
    "Launcher": "launcher.training.launcher",
    "LiveCurve": "launcher.monitoring.live_curve",
    "RunError": "launcher.runs.result",
    "RunResult": "launcher.runs.result",
    "Solution": "launcher.planning.instances",
    "Sweep": "launcher.series.sweep_result",
    "backtest": "launcher.trading.backtest",
    "evaluate": "launcher.agents.evaluate",
    "export": "launcher.agents.export",
    "final_test": "launcher.planning.final_test",
    "solve": "launcher.planning.solve",
    "sweep": "launcher.series.sweep",
    "walk_forward": "launcher.series.walk_forward",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    check_not_hidden()
    return getattr(import_module(_MODULE_OF[name]), name)
