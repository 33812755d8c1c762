"""Writes commands.md from the command line's parsers. Run `make docs`."""

from argparse import Action, ArgumentParser
from collections import Counter
from pathlib import Path

from launcher.commands import COMMANDS

PAGE = Path(__file__).with_name("commands.md")
_OPENING = """\
# Command reference

<!-- This page is generated from the source by `make docs`. -->

`a3c-lab` and `python -m launcher` are the same program, but only the first works beside a folder
of yours named `a3c` or `launcher`. With options and no command, it runs `train`.

The exit status is 0 after success, 1 if a run failed, 2 if the input was wrong, and 128 + n after
signal n.

These arguments mean the same in each command that does not describe them:
"""


def page() -> str:
    arguments = {name: _arguments(name) for name in COMMANDS}
    uses = Counter(_entry(one) for each in arguments.values() for one in each)
    shared = [entry for entry, count in uses.items() if count > 2]
    sections = (_section(name, each, shared) for name, each in arguments.items())
    return "\n".join([_OPENING, *shared, "", *sections])


def _arguments(name: str) -> list[Action]:
    parser = ArgumentParser(add_help=False)
    COMMANDS[name](parser)
    return parser._actions


def _section(name: str, arguments: list[Action], shared: list[str]) -> str:
    """Names the required and the shared arguments in the usage, and lists all but the shared."""
    needed = [one for one in arguments if one.required or not one.option_strings]
    optional = [one for one in arguments if one not in needed]
    named = [f"[{_form(one)}]" for one in optional if _entry(one) in shared]
    others = ["[OPTIONS]"] if len(named) < len(optional) else []
    usage = " ".join(["a3c-lab", name, *map(_form, needed), *named, *others])
    entries = [entry for entry in map(_entry, arguments) if entry not in shared]
    lines = [f"## {name}", "", str(COMMANDS[name].__doc__), "", f"`{usage}`", ""]
    return "\n".join([*lines, *entries, ""] if entries else lines)


def _form(argument: Action) -> str:
    value = argument.metavar or "{" + ",".join(argument.choices or ()) + "}"
    shapes: dict[object, str] = {0: "", "+": f"{value} ...", "?": f"[{value}]"}
    return " ".join([*argument.option_strings, shapes.get(argument.nargs, str(value))]).strip()


def _entry(argument: Action) -> str:
    return f"- `{_form(argument)}`: {str(argument.help) % vars(argument)}"


if __name__ == "__main__":
    PAGE.write_text(page())
