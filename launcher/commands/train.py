"""Train an agent, or resume the run in the config's log_dir."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="a YAML config; only env.id is required")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help="override a setting, such as run.max_env_steps=1e6; may be repeated",
    )
    parser.add_argument(
        "--test-mode",
        action="store_true",
        help="check the set-up with a short Atari run on the config's cluster and trainer",
    )
    parser.add_argument(
        "--trust",
        action="store_true",
        help="when resuming from a run's config.yaml, unpickle the classes that it kept",
    )
    parser.add_argument("--profile", action="store_true", help="print where a worker's time goes")


def run(arguments: argparse.Namespace) -> None:
    from launcher import Launcher
    from launcher.config_loading import parse_assignments
    from launcher.progress import format_profile

    overrides = parse_assignments(arguments.set)
    result = Launcher(
        arguments.config, overrides=overrides, test_mode=arguments.test_mode, trust=arguments.trust
    ).run()
    if arguments.profile:
        print(format_profile(result.profile))
