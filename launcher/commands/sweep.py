"""Try the settings under the config's `sweep:`, and choose among them on validation."""

import argparse

from launcher.commands.arguments import add_config_arguments, add_json_argument
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.loading.config import parse_assignments
    from launcher.series.sweep import sweep

    overrides = parse_assignments(arguments.set)
    print_result(
        lambda: sweep(arguments.config, overrides=overrides, trust=arguments.trust),
        as_json=arguments.json,
    )
