"""Defines the commands for remote actors."""

import signal
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def actor(parser: ArgumentParser) -> Action:
    """Play for a run that has `actors`, until it ends."""
    parser.add_argument("--connect", metavar="ADDRESS", required=True, help="the run's address")
    parser.add_argument("--keys", metavar="DIR", type=Path, help="the run's keys, if it has any")
    arguments.add_set(parser, "override a setting of the run's, such as env.kwargs.server=local")
    arguments.add_count(parser, "--seed", "the environments' seed; default: a random one")
    purpose = "give up on a run that is silent for this long; default: 120"
    parser.add_argument("--patience", metavar="SECS", type=float, default=120, help=purpose)
    purpose = "call any function that the run's config names"
    parser.add_argument("--trust", action="store_true", help=purpose)
    return _join


def keys(parser: ArgumentParser) -> Action:
    """Make the keys that let actors on other hosts join over ZeroMQ."""
    parser.add_argument("directory", metavar="DIR", type=Path, help="where the keys go")
    return _generate_keys


def _join(connect: str, keys: Path | None, seed: int | None, **options: Any) -> None:
    import logbook

    from a3c.config.endpoints import Endpoint
    from a3c.errors import as_input_error
    from a3c.runtime import start_tensorflow

    with as_input_error("--connect"):
        endpoint = Endpoint.parse(connect, keys)
    if (seed or 0) < 0:
        raise launcher.InputError("--seed must be at least 0")
    start_tensorflow(threads=1)
    from launcher.jobs.actor import join_run

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that games close
    with logbook.StderrHandler(level="NOTICE", format_string="{record.message}").applicationbound():
        join_run(endpoint, seed=seed, **options)


def _generate_keys(directory: Path) -> str:
    from a3c.actors.keys import generate

    generate(directory.expanduser())
    return (
        f"Set actors.keys to {directory}. Copy actor.key_secret and learner.key from "
        "there to each actor's host, and give their directory to `actor --keys`."
    )
