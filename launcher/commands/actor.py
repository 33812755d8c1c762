"""Play for a run that has `actors`, until it ends."""

import argparse
import signal
import sys
from pathlib import Path

from launcher.commands.arguments import add_set_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--connect", metavar="ADDRESS", required=True, help="as the run prints it")
    parser.add_argument("--keys", metavar="DIR", type=Path, help="for ZeroMQ, if the run has keys")
    add_set_argument(parser, "override a setting of the run's, such as env.kwargs.server=local")
    parser.add_argument("--seed", metavar="N", type=int, help="default: a random one")
    parser.add_argument(
        "--patience",
        metavar="SECS",
        type=float,
        default=120,
        help="give up on a run that is silent for this long; default: 120",
    )
    parser.add_argument(
        "--trust", action="store_true", help="call any function that the run's config names"
    )


def run(arguments: argparse.Namespace) -> None:
    import logbook

    from a3c.config.endpoints import Endpoint
    from a3c.errors import InputError
    from a3c.runtime import start_tensorflow
    from launcher.loading.config import parse_assignments

    try:
        endpoint = Endpoint.parse(arguments.connect, arguments.keys)
    except ValueError as error:
        raise InputError(f"--connect: {error}") from None
    if (arguments.seed or 0) < 0:
        raise InputError("--seed must be at least 0")
    overrides = parse_assignments(arguments.set)
    start_tensorflow(threads=1)
    from launcher.jobs.actor import join_run

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that games close
    screen = logbook.StderrHandler(level="NOTICE", format_string="{record.message}")
    with screen.applicationbound():
        join_run(
            endpoint,
            overrides,
            seed=arguments.seed,
            patience=arguments.patience,
            trust=arguments.trust,
        )
