"""One module for each command, with `add_arguments(parser)` and `run(arguments)`.

They import what they need inside `run`, which keeps `--help` instant.
"""

from launcher.commands import (
    actor,
    backtest,
    evaluate,
    export,
    keys,
    solve,
    status,
    sweep,
    test,
    walk_forward,
)

COMMANDS = {
    "status": status,
    "evaluate": evaluate,
    "backtest": backtest,
    "walk-forward": walk_forward,
    "sweep": sweep,
    "solve": solve,
    "test": test,
    "export": export,
    "actor": actor,
    "keys": keys,
}
