"""Score the agent in a run directory."""

import argparse
import functools

from launcher.commands.arguments import add_agent_arguments, add_json_argument
from launcher.commands.output import print_result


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
    parser.add_argument(
        "--opponent",
        metavar="PATH",
        help="a run or a checkpoint to play against; default: a random player",
    )
    add_json_argument(parser)
    parser.add_argument("--video", metavar="FILE", help="film the first episode: .gif, .mp4, .webm")


def run(arguments: argparse.Namespace) -> None:
    from launcher.agents.evaluate import evaluate

    work = functools.partial(
        evaluate,
        arguments.run_dir,
        episodes=arguments.episodes,
        seed=arguments.seed,
        greedy=not arguments.sample,
        weights=arguments.weights,
        video=arguments.video,
        max_episode_steps=arguments.max_episode_steps,
        opponent=arguments.opponent,
        trust=arguments.trust,
    )
    print_result(work, as_json=arguments.json)
