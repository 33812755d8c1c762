"""Solve an instance file with a trained planner."""

import argparse

from launcher.commands.arguments import add_agent_arguments, add_json_argument
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("file", metavar="FILE", help="TSPLIB, a CSV of points, or a job shop")
    parser.add_argument(
        "--simulations", metavar="N", type=int, default=0, help="for each move; default: greedy"
    )
    parser.add_argument("--picture", metavar="FILE", help="draw the solution: .png, .svg or .pdf")
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.planning.solve import solve

    options = {
        name: getattr(arguments, name) for name in ("simulations", "picture", "weights", "trust")
    }
    print_result(
        lambda: solve(arguments.run_dir, arguments.file, **options), as_json=arguments.json
    )
