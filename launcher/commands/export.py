"""Write a run's agent as a SavedModel, which needs only TensorFlow."""

import argparse

from launcher.commands.arguments import add_agent_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("out_dir", metavar="OUT_DIR", help="a new or empty directory")


def run(arguments: argparse.Namespace) -> None:
    from launcher.agents.export import export

    path = export(
        arguments.run_dir, arguments.out_dir, weights=arguments.weights, trust=arguments.trust
    )
    print(f"Wrote {path}. To use it: tf.saved_model.load(path).act(observation)")
