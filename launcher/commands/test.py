"""Run a planner's best weights on its test set, with no training."""

import argparse

from launcher.commands.arguments import add_json_argument, add_set_argument
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", metavar="RUN_DIR")
    add_set_argument(parser, "change the test, such as test.simulations=0, and write nothing")
    parser.add_argument("--trust", action="store_true", help="unpickle the run's own classes")
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.loading.config import parse_assignments
    from launcher.planning.final_test import final_test

    overrides = parse_assignments(arguments.set)
    print_result(
        lambda: final_test(arguments.run_dir, overrides, trust=arguments.trust),
        as_json=arguments.json,
    )
