"""Defines the commands that train, and those that watch and compare runs."""

from argparse import ArgumentParser
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def train(parser: ArgumentParser) -> Action:
    """Train an agent, or resume the run in the config's log_dir."""
    arguments.add_config(parser, required=False)
    purpose = "train here with no config, with settings chosen for the task"
    parser.add_argument("--env", metavar="ID", help=purpose)
    purpose = "a built-in algorithm, such as ppo, or module:Name"
    parser.add_argument("--algorithm", metavar="NAME", help=purpose)
    purpose = "check the set-up with a short Atari run on the config's cluster and trainer"
    parser.add_argument("--test-mode", action="store_true", help=purpose)
    parser.add_argument("--job", choices=["ps", "worker"], help="start only this job of the spec")
    parser.add_argument("--task", metavar="N", type=int, help="start only this task of that job")
    parser.add_argument("--profile", action="store_true", help="print where a worker's time goes")
    return _train


def init(parser: ArgumentParser) -> Action:
    """Write an example into this folder, or list the examples."""
    parser.add_argument("name", metavar="NAME", nargs="?", help="leave it out to see the list")
    return _init


def sweep(parser: ArgumentParser) -> Action:
    """Try the settings under the config's `sweep:`, and choose among them on validation."""
    arguments.add_config(parser)
    arguments.add_json(parser)
    return lambda **options: launcher.sweep(**options)


def status(parser: ArgumentParser) -> Action:
    """Show who is alive in a run, each worker's speed, its restarts and its last save."""
    parser.add_argument("run_dir", metavar="RUN_DIR", help="the run's directory")
    arguments.add_json(parser)
    return _status


def compare(parser: ArgumentParser) -> Action:
    """Compare runs by their curves and scores, with intervals over seeds."""
    parser.add_argument("runs", metavar="RUN_OR_FOLDER", nargs="+", help="runs, or folders of runs")
    purpose = "a name in metrics.jsonl; default: %(default)s"
    parser.add_argument("--metric", metavar="NAME", default="episode_return", help=purpose)
    arguments.add_count(parser, "--steps", "score every run at this step; default: at its end")
    purpose = "where the page and the tables go; default: %(default)s"
    parser.add_argument("--out", metavar="DIR", default="runs/comparison", help=purpose)
    arguments.add_json(parser)
    return lambda **options: launcher.compare(**options)


def _train(
    config: Any,
    env: str | None,
    algorithm: str | None,
    overrides: dict[str, Any],
    profile: bool,
    **options: Any,
) -> str | None:
    from launcher.monitoring.display import format_profile
    from launcher.training.automatic import config_for

    if (config is None) == (env is None):
        raise launcher.InputError("give either --config FILE or --env ID")
    if algorithm and overrides.setdefault("trainer.algorithm", algorithm) != algorithm:
        raise launcher.InputError("--algorithm and --set trainer.algorithm disagree")
    if env is not None:
        config = config_for(env, None, overrides)
    result = launcher.Launcher(config, overrides=overrides, **options).run()
    return format_profile(result.profile) if profile else None


def _init(name: str | None) -> str:
    from launcher.loading import examples

    return examples.listing() if name is None else examples.write_example(name)


def _status(run_dir: str) -> object:
    from launcher.monitoring.status import read_status

    return read_status(run_dir)
