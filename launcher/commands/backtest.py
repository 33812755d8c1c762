"""Run a trading agent once over unseen prices, and write a report with a verdict."""

import argparse
import functools
import glob

from launcher.commands.arguments import (
    add_agent_arguments,
    add_json_argument,
    add_set_argument,
    add_trials_argument,
)
from launcher.commands.output import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument(
        "--data",
        metavar="FILE",
        nargs="+",
        help="other prices, all of which are used; NAME=FILE for each of a portfolio's",
    )
    add_set_argument(parser, "change an argument of Trading-v0, such as commission=0.002")
    add_trials_argument(parser)
    parser.add_argument("--out", metavar="DIR", help="default: under RUN_DIR/backtests")
    add_json_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from launcher.loading.config import parse_assignments
    from launcher.trading.backtest import backtest

    changes = parse_assignments(arguments.set)
    work = functools.partial(
        backtest,
        arguments.run_dir,
        _sources(arguments.data),
        env_kwargs={key.removeprefix("env.kwargs."): value for key, value in changes.items()},
        trials=arguments.trials,
        out_dir=arguments.out,
        weights=arguments.weights,
        trust=arguments.trust,
    )
    print_result(work, as_json=arguments.json)


def _sources(given: list[str] | None) -> str | list[str] | dict[str, str] | None:
    if not given:
        return None
    if all("=" in text and not glob.glob(text) for text in given):  # noqa: PTH207
        return dict(map(_name_and_file, given))
    return given if len(given) > 1 else given[0]


def _name_and_file(text: str) -> tuple[str, str]:
    """Either may hold an equals sign, as EURUSD=X does."""
    ways = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="]
    return next((way for way in ways if glob.glob(way[1])), ways[-1])  # noqa: PTH207
