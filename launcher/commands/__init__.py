"""One module for each command, with `add_arguments(parser)` and `run(arguments)`.

They import what they need inside `run`, which keeps `--help` instant.
"""

from launcher.commands import evaluate, export

COMMANDS = {"evaluate": evaluate, "export": export}
