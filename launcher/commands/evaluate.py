"""Score the agent in a run directory."""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterator

from launcher.commands.saved_agent import add_agent_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("--episodes", metavar="N", type=int, default=10, help="default: 10")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="default: 0")
    parser.add_argument("--sample", action="store_true", help="sample actions; default: greedy")
    parser.add_argument(
        "--max-episode-steps",
        metavar="N",
        type=int,
        default=100_000,
        help="cut off an episode that nothing else ends; default: 100000",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--video", metavar="FILE", help="film the first episode: .gif, .mp4, .webm")


def run(arguments: argparse.Namespace) -> None:
    from launcher import evaluate

    with _stdout_to_stderr():
        result = evaluate(
            arguments.run_dir,
            episodes=arguments.episodes,
            seed=arguments.seed,
            greedy=not arguments.sample,
            weights=arguments.weights,
            video=arguments.video,
            max_episode_steps=arguments.max_episode_steps,
            trust=arguments.trust,
        )
    print(json.dumps(dataclasses.asdict(result)) if arguments.json else result)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, from Python or from C, stays out of the result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)
