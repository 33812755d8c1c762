"""Defines the arguments that several commands share."""

import contextlib
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import Any

Action = Callable[..., Any]


def add_config(parser: ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--config", metavar="FILE", required=required, help="a YAML config; only env.id is required"
    )
    add_set(parser, "override a setting, such as run.max_env_steps=1e6")
    add_trust(parser)


def add_set(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--set",
        dest="overrides",
        metavar="KEY=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help=f"{purpose}; may be repeated",
    )


def add_agent(parser: ArgumentParser, *, several: bool = False) -> None:
    if several:
        purpose = "runs, which trade their mean position; or a file of weights, or MODULE:FUNCTION"
        parser.add_argument("run_dir", metavar="RUN_DIR", nargs="+", help=purpose)
    else:
        parser.add_argument("run_dir", metavar="RUN_DIR", help="the run's directory")
    purpose = "default: the best, unless training went on past the last evaluation"
    parser.add_argument("--weights", choices=["best", "latest"], help=purpose)
    add_trust(parser)


def add_trust(parser: ArgumentParser) -> None:
    purpose = "unpickle the classes of the run's script or notebook, which runs their code"
    parser.add_argument("--trust", action="store_true", help=purpose)


def add_count(parser: ArgumentParser, flag: str, purpose: str, default: int | None = None) -> None:
    purpose += "" if default is None else f"; default: {default}"
    parser.add_argument(flag, metavar="N", type=_whole_number, default=default, help=purpose)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")


def add_trials(parser: ArgumentParser) -> None:
    add_count(parser, "--trials", "configs tried before choosing this one")


def _whole_number(text: str) -> int:
    """Reads a whole number, which may be written as 1e6."""
    with contextlib.suppress(ValueError):
        return int(text)  # exactly, as a long seed needs
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise ArgumentTypeError(f"{text!r} is not a whole number")
