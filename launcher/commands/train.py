"""Train an agent, or resume the run in the config's log_dir."""

import argparse

from launcher.commands.arguments import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, required=False)
    parser.add_argument(
        "--test-mode",
        action="store_true",
        help="check the set-up with a short Atari run on the config's cluster and trainer",
    )
    parser.add_argument("--job", choices=["ps", "worker"], help="start only this job of the spec")
    parser.add_argument("--task", metavar="N", type=int, help="and only this one of its tasks")
    parser.add_argument("--profile", action="store_true", help="print where a worker's time goes")


def run(arguments: argparse.Namespace) -> None:
    from launcher.loading.config import parse_assignments
    from launcher.monitoring.display import format_profile
    from launcher.training.launcher import Launcher

    overrides = parse_assignments(arguments.set)
    result = Launcher(
        arguments.config,
        overrides=overrides,
        test_mode=arguments.test_mode,
        trust=arguments.trust,
        job=arguments.job,
        task=arguments.task,
    ).run()
    if arguments.profile:
        print(format_profile(result.profile))
