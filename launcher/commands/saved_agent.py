"""The arguments of every command that opens a run's agent."""

import argparse


def add_agent_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR")
    parser.add_argument(
        "--weights", choices=["best", "latest"], help="default: the best, if the run has any"
    )
    parser.add_argument(
        "--trust",
        action="store_true",
        help="unpickle classes that the run's script or notebook defined; this runs their code",
    )
