"""Defines the commands for planners."""

from argparse import ArgumentParser

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def solve(parser: ArgumentParser) -> Action:
    """Solve an instance file with a trained planner."""
    arguments.add_agent(parser)
    parser.add_argument("file", metavar="FILE", help="TSPLIB, a CSV of points, or a job shop")
    arguments.add_count(parser, "--simulations", "simulations a move, where 0 is greedy", 0)
    parser.add_argument("--picture", metavar="FILE", help="draw the solution: .png, .svg or .pdf")
    parser.add_argument(
        "--instance", metavar="NAME", help="which job shop, if the file has several"
    )
    parser.add_argument("--encoding", metavar="NAME", help="the file's encoding, such as cp1251")
    parser.add_argument(
        "--decimal", metavar="MARK", help="a table's decimal mark, if it is unclear"
    )
    arguments.add_json(parser)
    return lambda **options: launcher.solve(**options)


def test(parser: ArgumentParser) -> Action:
    """Run a planner on its test set, with no training."""
    parser.add_argument("run_dir", metavar="RUN_DIR", help="the run's directory")
    arguments.add_set(parser, "change the test, such as test.simulations=0, and write nothing")
    arguments.add_trust(parser)
    arguments.add_json(parser)
    return lambda **options: launcher.final_test(**options)
