"""Defines the commands, grouped as the folders of the launcher are.

A command is a function whose docstring is its help. It adds its arguments to a parser, and returns
the action to call with them by name. The command line prints what the action returns. Actions
import what they need when they are called, which keeps `--help` instant.
"""

from launcher.commands import actors, agents, planning, trading, training

COMMANDS = {
    "train": training.train,
    "init": training.init,
    "status": training.status,
    "compare": training.compare,
    "evaluate": agents.evaluate,
    "backtest": trading.backtest,
    "signal": trading.signal,
    "walk-forward": trading.walk_forward,
    "sweep": training.sweep,
    "solve": planning.solve,
    "test": planning.test,
    "export": agents.export,
    "actor": actors.actor,
    "keys": actors.keys,
}
