"""Train and test on successive folds of the prices, and report on the tests as one."""

import argparse
import functools

from launcher.commands.arguments import add_config_arguments, add_json_argument, add_trials_argument
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_trials_argument(parser)
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.loading.config import parse_assignments
    from launcher.series.walk_forward import walk_forward

    work = functools.partial(
        walk_forward,
        arguments.config,
        overrides=parse_assignments(arguments.set),
        trials=arguments.trials,
        trust=arguments.trust,
    )
    print_result(work, as_json=arguments.json)
