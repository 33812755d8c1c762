"""Runs a command, prints its result, and turns its errors into exit statuses."""

import contextlib
import json
import signal
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

import launcher
from launcher.commands import COMMANDS
from launcher.commands.arguments import Action
from launcher.commands.training import train
from launcher.shadowing import check_not_hidden

_FAILED, _BAD_INPUT = 1, 2


def main(argv: Sequence[str] | None = None, *, program: str = "python -m launcher") -> int:
    """Runs the command line, and returns its exit status."""
    options = _parse(sys.argv[1:] if argv is None else argv, program)
    try:
        check_not_hidden()
    except ImportError as error:
        return _report(error, _BAD_INPUT)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            result = _run(**options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ImportError as error:
        if error.name != "envs":
            raise
        return _report(error, _BAD_INPUT)  # the user's own `envs/__init__.py` has failed
    except launcher.InputError as error:
        return _report(_shown(error), _BAD_INPUT)
    except launcher.RunError as error:
        return _report(_shown(error), _FAILED)
    except OSError as error:
        from a3c.storage.files import DISK_FAULTS  # only now that `a3c` is known to be ours

        if error.errno not in DISK_FAULTS:
            raise
        return _report(error, _FAILED)
    return _FAILED if getattr(result, "has_failed", False) else 0


def console_script() -> int:
    """Runs the installed `a3c-lab` command."""
    # The user's modules are found as with `python -m`, but cannot hide the installed packages.
    sys.path.append("")
    return main(program="a3c-lab")


def _parse(argv: Sequence[str], program: str) -> dict[str, Any]:
    """Returns the chosen command's own options, and its `action`. The default is to train."""
    parser = ArgumentParser(program, description=train.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"a3c-lab {launcher.__version__}")
    parser.set_defaults(action=(training := train(parser)))
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        subparser.set_defaults(action=command(subparser))
    if argv and argv[0] in COMMANDS:
        return vars(subparsers.choices[argv[0]].parse_args(argv[1:]))
    arguments = parser.parse_args(argv)
    if arguments.action is not training:
        parser.error(f"{argv[0]} should come after the command")  # or it would be dropped
    if arguments.config is None and arguments.env is None:
        parser.error("give --config FILE or --env ID to train, or a command")
    return vars(arguments)


def _run(action: Action, as_json: bool = False, **options: Any) -> object:
    from a3c.runtime import redirected, spare_optional_imports

    spare_optional_imports()
    if "overrides" in options:
        from launcher.loading.source import parse_assignments

        options["overrides"] = parse_assignments(options["overrides"])
    if as_json:
        # Whatever an environment prints, from Python or from C, stays out of the result.
        with redirected(1, to=2), contextlib.redirect_stdout(sys.stderr):
            result = action(**options)
        print(json.dumps(result.summary(), allow_nan=False, default=str))
    elif (result := action(**options)) is not None:
        print(result)
    return result


def _shown(message: object) -> str:
    from a3c.storage.secrets import for_showing  # only now that `a3c` is known to be ours

    return for_showing(str(message))


def _report(error: Exception | str, status: int) -> int:
    print(f"error: {error}", file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {_shown(message)}", file=sys.stderr)
