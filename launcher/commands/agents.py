"""Defines the commands that use the agent of any saved run."""

from argparse import ArgumentParser
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def evaluate(parser: ArgumentParser) -> Action:
    """Score the agent in a run directory."""
    arguments.add_agent(parser)
    arguments.add_count(parser, "--episodes", "episodes to play", 10)
    arguments.add_count(parser, "--seed", "chooses the episodes", 0)
    parser.add_argument(
        "--sample", dest="greedy", action="store_false", help="sample actions; default: greedy"
    )
    arguments.add_count(parser, "--max-episode-steps", "cut off an episode; -1: never", 100_000)
    purpose = "a run or a checkpoint to play against; default: a random player"
    parser.add_argument("--opponent", metavar="PATH", help=purpose)
    arguments.add_set(parser, "change the environment, such as env.kwargs.gravity=-5")
    arguments.add_json(parser)
    parser.add_argument("--video", metavar="FILE", help="film the first episode: .gif, .mp4, .webm")
    return lambda **options: launcher.evaluate(**options)


def export(parser: ArgumentParser) -> Action:
    """Write a run's agent as a SavedModel or an ONNX model, which need nothing of a3c-lab."""
    arguments.add_agent(parser)
    parser.add_argument("out_dir", metavar="OUT_DIR", help="a new or empty directory")
    parser.add_argument(
        "--format",
        choices=["saved_model", "onnx"],
        default="saved_model",
        help="the kind of model to write; default: saved_model",
    )
    return _export


def _export(**options: Any) -> str:
    path = launcher.export(**options)
    if options["format"] == "onnx":
        return f"Wrote {path}. To use it: onnxruntime.InferenceSession(path)"
    return f"Wrote {path}. To use it: tf.saved_model.load(path).act(observation)"
