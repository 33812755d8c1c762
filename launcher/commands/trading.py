"""Defines the commands for trading agents."""

import glob
from argparse import ArgumentParser
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def backtest(parser: ArgumentParser) -> Action:
    """Run a trading agent once over unseen prices, and write a report with a verdict."""
    arguments.add_agent(parser)
    parser.add_argument(
        "--data",
        metavar="FILE",
        nargs="+",
        help="other prices, all of which are used; NAME=FILE for each of a portfolio's",
    )
    arguments.add_set(parser, "change an argument of Trading-v0, such as commission=0.002")
    arguments.add_trials(parser)
    parser.add_argument(
        "--out", dest="out_dir", metavar="DIR", help="default: under RUN_DIR/backtests"
    )
    arguments.add_json(parser)
    return _backtest


def walk_forward(parser: ArgumentParser) -> Action:
    """Train and test on successive folds of the prices, and report on the tests as one."""
    arguments.add_config(parser)
    arguments.add_trials(parser)
    arguments.add_json(parser)
    return lambda **options: launcher.walk_forward(**options)


def _backtest(data: list[str] | None, overrides: dict[str, Any], **options: Any) -> object:
    changes = {key.removeprefix("env.kwargs."): value for key, value in overrides.items()}
    return launcher.backtest(data=_sources(data), env_kwargs=changes, **options)


def _sources(given: list[str] | None) -> str | list[str] | dict[str, str] | None:
    if not given:
        return None
    if all("=" in text and not glob.glob(text) for text in given):  # noqa: PTH207
        return dict(map(_name_and_file, given))
    return given if len(given) > 1 else given[0]


def _name_and_file(text: str) -> tuple[str, str]:
    """Splits NAME=FILE. Either part may hold an equals sign, as EURUSD=X does."""
    ways = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="]
    return next((way for way in ways if glob.glob(way[1])), ways[-1])  # noqa: PTH207
