"""Writes commands.md from the command line's parsers. Run `make docs`."""

from argparse import Action, ArgumentParser
from pathlib import Path

from launcher.commands import COMMANDS

PAGE = Path(__file__).with_name("commands.md")
_OPENING = """\
# Command reference

<!-- This page is generated from the source by `make docs`. -->

`a3c-lab` and `python -m launcher` are the same program. With options but no command, it runs
`train`. `a3c-lab --version` prints the version.

The exit status is 0 after success, 1 if a run failed, and 2 if the input was wrong.
"""


def page() -> str:
    return "\n".join([_OPENING, *map(_section, COMMANDS)])


def _section(name: str) -> str:
    parser = ArgumentParser(add_help=False)
    COMMANDS[name](parser)
    arguments = parser._actions
    needed = [_form(one) for one in arguments if one.required or not one.option_strings]
    options = ["[OPTIONS]"] if len(needed) < len(arguments) else []
    rows = [f"| `{_form(one)}` | {_meaning(one)} |" for one in arguments]
    usage = " ".join(["a3c-lab", name, *needed, *options])
    lines = [f"## {name}", "", str(COMMANDS[name].__doc__), "", "```", usage, "```", ""]
    return "\n".join([*lines, "| Argument | Meaning |", "|---|---|", *rows, ""])


def _form(argument: Action) -> str:
    value = argument.metavar or "{" + ",".join(argument.choices or ()) + "}"
    shapes: dict[object, str] = {0: "", "+": f"{value} ...", "?": f"[{value}]"}
    return " ".join([*argument.option_strings, shapes.get(argument.nargs, str(value))]).strip()


def _meaning(argument: Action) -> str:
    text = str(argument.help) % vars(argument)
    return f"{text[0].upper()}{text[1:]}."


if __name__ == "__main__":
    PAGE.write_text(page())
