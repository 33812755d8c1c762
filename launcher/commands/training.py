"""Defines the commands that train, and those that watch and compare runs."""

from argparse import ArgumentParser
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def train(parser: ArgumentParser) -> Action:
    """Train an agent, or resume the run in the config's log_dir."""
    arguments.add_config(parser, required=False)
    purpose = "check the set-up with a short Atari run on the config's cluster and trainer"
    parser.add_argument("--test-mode", action="store_true", help=purpose)
    parser.add_argument("--job", choices=["ps", "worker"], help="start only this job of the spec")
    parser.add_argument("--task", metavar="N", type=int, help="and only this one of its tasks")
    parser.add_argument("--profile", action="store_true", help="print where a worker's time goes")
    return _train


def sweep(parser: ArgumentParser) -> Action:
    """Try the settings under the config's `sweep:`, and choose among them on validation."""
    arguments.add_config(parser)
    arguments.add_json(parser)
    return lambda **options: launcher.sweep(**options)


def status(parser: ArgumentParser) -> Action:
    """Show who is alive in a run, each worker's speed, its restarts and its last save."""
    parser.add_argument("run_dir", metavar="RUN_DIR")
    arguments.add_json(parser)
    return _status


def compare(parser: ArgumentParser) -> Action:
    """Compare runs by their curves and scores, with intervals over seeds."""
    parser.add_argument("runs", metavar="RUN_OR_FOLDER", nargs="+")
    purpose = "a name in metrics.jsonl; default: %(default)s"
    parser.add_argument("--metric", metavar="NAME", default="episode_return", help=purpose)
    arguments.add_count(parser, "--steps", "score every run at this step; default: at its end")
    purpose = "where the page and the tables go; default: %(default)s"
    parser.add_argument("--out", metavar="DIR", default="runs/comparison", help=purpose)
    arguments.add_json(parser)
    return lambda **options: launcher.compare(**options)


def _train(profile: bool, **options: Any) -> str | None:
    from launcher.monitoring.display import format_profile

    result = launcher.Launcher(**options).run()
    return format_profile(result.profile) if profile else None


def _status(run_dir: str) -> object:
    from launcher.monitoring.status import read_status

    return read_status(run_dir)
