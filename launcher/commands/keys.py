"""Make the keys that let actors on other hosts join over ZeroMQ."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path)


def run(arguments: argparse.Namespace) -> None:
    from a3c.actors import keys

    keys.generate(arguments.directory.expanduser())
    print(
        f"Set actors.keys to {arguments.directory}. Copy actor.key_secret and learner.key from "
        "there to each actor's host, and give their directory to `actor --keys`."
    )
