"""The command line: picks a command, and turns its errors into exit statuses."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence

from launcher.commands import COMMANDS, train
from launcher.shadowing import check_not_hidden

_FAILED, _BAD_INPUT = 1, 2


def main(argv: Sequence[str] | None = None, *, program: str = "python -m launcher") -> int:
    parser = _build_parser(program)
    argv = sys.argv[1:] if argv is None else argv
    arguments = parser.parse_args(argv)
    if arguments.run is not train.run and argv[0] not in COMMANDS:
        parser.error(f"{argv[0]} should come after the command")  # or it would be dropped
    if arguments.run is train.run and arguments.config is None:
        parser.error("give --config FILE to train, or a command")
    try:
        check_not_hidden()
    except ImportError as error:
        return _report(error, _BAD_INPUT)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def console_script() -> int:
    # The user's modules are found as with `python -m`, but cannot hide the installed packages.
    sys.path.append("")
    return main(program="a3c-lab")


def _build_parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(program, description=train.__doc__, allow_abbrev=False)
    train.add_arguments(parser)
    parser.set_defaults(run=train.run)
    subparsers = parser.add_subparsers(title="other commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    from a3c.errors import InputError
    from launcher.runs.result import RunError

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except InputError as error:
        return _report(error, _BAD_INPUT)
    except RunError as error:
        return _report(error, _FAILED)
    return 0


def _report(error: Exception, status: int) -> int:
    print(f"error: {error}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
