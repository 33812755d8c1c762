"""Defines the commands for trading agents."""

import glob
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

import launcher
from launcher.commands import arguments
from launcher.commands.arguments import Action


def backtest(parser: ArgumentParser) -> Action:
    """Run a trading agent or your own weights over the prices, and write a report and a verdict."""
    _add_agent_and_data(parser, "other prices, all of which are used")
    _add_baselines(parser)
    arguments.add_trials(parser)
    purpose = "where the report goes; default: under RUN_DIR/backtests, or runs/strategies"
    parser.add_argument("--out", dest="out_dir", metavar="DIR", help=purpose)
    arguments.add_json(parser)
    return _backtest


def signal(parser: ArgumentParser) -> Action:
    """Give an agent's or a strategy's targets after the last bar, and the orders to them."""
    _add_agent_and_data(parser, "recent bars; default: the run's own file, as it is now")
    parser.add_argument(
        "--positions",
        metavar="NAME=SIZE",
        type=_name_and_size,
        action="extend",
        nargs="+",
        help="what you hold, in shares or contracts; SIZE alone for a single instrument",
    )
    parser.add_argument(
        "--cash", type=float, metavar="AMOUNT", help="your equity, less the positions' value"
    )
    arguments.add_json(parser)
    return _signal


def walk_forward(parser: ArgumentParser) -> Action:
    """Train and test on successive folds of the prices, and report on the tests as one."""
    arguments.add_config(parser)
    _add_baselines(parser)
    arguments.add_trials(parser)
    arguments.add_json(parser)
    return lambda **options: launcher.walk_forward(**options)


def _add_agent_and_data(parser: ArgumentParser, purpose: str) -> None:
    arguments.add_agent(parser, several=True)
    portfolios = "for a portfolio, one table, a folder, or NAME=FILE for each instrument"
    parser.add_argument("--data", metavar="FILE", nargs="+", help=f"{purpose}; {portfolios}")
    arguments.add_set(parser, "change an argument of Trading-v0, such as commission=0.002")


def _add_baselines(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        dest="baselines",
        metavar="STRATEGY",
        action="append",
        default=[],
        help="MODULE:FUNCTION, or a file of weights, to compare with; may be repeated",
    )
    purpose = "prices or returns, or an instrument's name; default: equal weights"
    parser.add_argument("--benchmark", metavar="FILE", help=purpose)
    parser.add_argument("--factors", metavar="FILE", help="factors' returns, such as French's")


def _backtest(data: list[str] | None, overrides: dict[str, Any], **options: Any) -> object:
    return launcher.backtest(data=_sources(data), env_kwargs=_changes(overrides), **options)


def _signal(
    data: list[str] | None,
    overrides: dict[str, Any],
    positions: list[tuple[str, float]] | None,
    **options: Any,
) -> object:
    held: Any = positions and dict(positions)
    if positions and len(held) < len(positions):
        raise launcher.InputError("--positions names an instrument twice")
    if held and list(held) == [""]:
        held = held[""]
    changes = _changes(overrides)
    return launcher.signal(data=_sources(data), positions=held, env_kwargs=changes, **options)


def _changes(overrides: dict[str, Any]) -> dict[str, Any]:
    return {key.removeprefix("env.kwargs."): value for key, value in overrides.items()}


def _name_and_size(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    try:
        return name, float(size)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} should be NAME=SIZE, such as AAPL=-20") from None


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
