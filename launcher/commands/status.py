"""Show who is alive in a run, each worker's speed, its restarts and its last save."""

import argparse

from launcher.commands.arguments import add_json_argument
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR")
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.monitoring.status import read_status

    print_result(lambda: read_status(arguments.run_dir), as_json=arguments.json)
