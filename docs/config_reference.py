"""Rewrites the manual's tables of settings from their fields. Run `make docs`.

A table follows a comment such as `<!-- run: module:Class -->`. `keys` in place of a section stands
for Python arguments, and `first..last` after the class chooses some of its fields.
"""

import ast
import collections
import contextlib
import dataclasses
import functools
import inspect
import itertools
import pkgutil
import re
import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic.fields import FieldInfo

from a3c.config.schedules import Schedule
from a3c.config.schema import Section
from a3c.config.settings import PolicySettings
from a3c.config.trainer import TrainerSettings
from envs.trading import conditions

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_MARKED_TABLE = re.compile(r"(<!-- (\w+): ([\w.]+:\w+)(?: (\w+)\.\.(\w+))? -->\n)(?:\|.*\n)*")
_CODE = re.compile(r'(\w+=)?"\w+"|\w+([._]\w+)+')  # in the words of a condition
_TYPES: dict[Any, str] = {
    bool: "boolean",
    str: "text",
    Path: "path",
    list: "list",
    dict: "mapping",
    Mapping: "mapping",
    Schedule: "schedule",
}


class Key(NamedTuple):
    """Holds the cells of a setting's row."""

    name: str
    default: str
    takes: str
    meaning: str


def rewritten(page: str) -> str:
    """Returns the page with the current table after each of its comments."""
    return _MARKED_TABLE.sub(lambda match: match[1] + _table(*match.groups()[1:]), page)


def _table(section: str, reference: str, first: str | None, last: str | None) -> str:
    named = pkgutil.resolve_name(reference)
    if not isinstance(named, type):
        return _table_of_algorithms(section, named())
    keys = list(_keys(section, named))
    if first:
        names = [key.name for key in keys]
        keys = keys[names.index(f"`{first}`") : names.index(f"`{last}`") + 1]
    return _markdown(
        ["Key" if section != "keys" else "Argument", "Default", "Takes", "Meaning"], keys
    )


def _table_of_algorithms(section: str, choices: Mapping[str, type[TrainerSettings]]) -> str:
    """Has a column of defaults for each algorithm, and first the keys that most of them share."""
    rows: dict[tuple[str, str, str], dict[str, str]] = {}
    for choice, settings in choices.items():
        for key in _keys(section, settings):
            name = key.name.strip("`").removeprefix(f"{section}.")
            if not _is_refused(settings, name):
                default = f"`{choice}`" if name == "algorithm" else key.default
                rows.setdefault((key.name, key.takes, key.meaning), {})[choice] = default
    ordered = sorted(rows.items(), key=lambda row: -len(row[1]))
    cells = [[*key, *(defaults.get(choice, "") for choice in choices)] for key, defaults in ordered]
    policies = [PolicySettings(**settings.POLICY_DEFAULTS) for settings in choices.values()]
    for name in PolicySettings.model_fields:
        if any(policy.is_changed(name) for policy in policies):
            defaults = (f"`{_as_yaml(getattr(policy, name))}`" for policy in policies)
            cells.append([f"`policy.{name}`", "", "", *defaults])
    return _markdown(["Key", "Takes", "Meaning", *choices], cells)


def _is_refused(settings: type[TrainerSettings], name: str) -> bool:
    """Returns whether the algorithm alone makes a condition fail, whatever the other keys are."""
    with contextlib.suppress(AttributeError):
        known = types.SimpleNamespace(trainer=settings)
        return not all(mark.holds(known) for mark in settings.conditions(name))
    return False


def _markdown(headings: list[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["|" + "".join(f" {c} |" if c else "|" for c in row) for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:], ""])


def _keys(section: str, settings: Any) -> Iterator[Key]:
    """Yields the fields that have a description."""
    in_python = section == "keys"
    show = _as_python if in_python else _as_yaml
    for name, field in _fields(settings).items():
        if meaning := _descriptions(settings).get(name):
            extra: Any = field.json_schema_extra or {}
            default = extra.get("default", field.get_default(call_default_factory=True))
            yield Key(
                f"`{name}`" if in_python else f"`{section}.{name}`",
                "" if field.is_required() else f"`{show(default)}`",
                ", ".join(dict.fromkeys(_takes(field.annotation, field.metadata, show))),
                " ".join([meaning, *_conditions(settings, name)]),
            )


def _fields(settings: Any) -> dict[str, FieldInfo]:
    if not dataclasses.is_dataclass(settings):
        return dict(settings.model_fields)
    fields: Any = dataclasses.fields(settings)
    return {field.name: FieldInfo.from_annotated_attribute(field.type, field) for field in fields}


def _conditions(settings: Any, name: str) -> Iterator[str]:
    """Leaves out a condition that most of the keys have, which the page states once."""
    if issubclass(settings, Section):
        every = [(key, mark) for key in _fields(settings) for mark in settings.conditions(key)]
    else:
        every = conditions.conditions(settings)
    counts = collections.Counter(mark for _, mark in every)
    most = max(5, len(_fields(settings)) / 2)
    marks = [mark for key, mark in every if key == name and counts[mark] <= most]
    if marks:
        words = _CODE.sub(r"`\g<0>`", ", and ".join(mark.words.replace("`", "") for mark in marks))
        yield f"{'Needs' if isinstance(marks[0], conditions.Needs) else 'Only if'} {words}."


@functools.cache
def _descriptions(settings: type) -> dict[str, str]:
    """Returns the string that follows each field, in the class or else in its bases."""
    if not settings.__module__.startswith(("a3c.", "envs.", "launcher.")):
        return {}
    definition: Any = ast.parse(inspect.getsource(settings)).body[0]
    return _descriptions(settings.__bases__[0]) | {
        ast.unparse(field.target): " ".join(ast.literal_eval(text.value).split())
        for field, text in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _takes(kind: Any, constraints: Sequence[Any], show: Any) -> Iterator[str]:
    """Yields words for the values that a type and its constraints allow, leaving out null."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        inner = [one for part in parts[1:] for one in getattr(part, "metadata", [part])]
        yield from _takes(parts[0], [*inner, *constraints], show)
    elif origin in (typing.Union, types.UnionType):
        each = [[*_takes(part, constraints, show)] for part in parts if part is not types.NoneType]
        yield from itertools.chain(*each) if all(each) else ()  # or the list would be incomplete
    elif origin is Literal:
        yield from (f"`{show(choice)}`" for choice in parts)
    elif kind in (int, float):
        yield _range(kind, constraints)
    elif words := _TYPES.get(origin or kind):
        yield words


def _range(kind: type, constraints: Sequence[Any]) -> str:
    signs = {"gt": ">", "ge": "≥", "le": "≤", "lt": "<"}
    limits = {key: getattr(one, key) for one in constraints for key in signs if hasattr(one, key)}
    if kind is int and "gt" in limits:
        limits = {"ge": limits.pop("gt") + 1} | limits
    if "ge" in limits:
        limits.pop("gt", None)
    shown = {key: f"{limit:,.10g}" for key, limit in limits.items() if limit < 2**63}
    bounds = ", ".join(signs[key] + limit for key, limit in shown.items())
    if shown.keys() == {"ge", "le"}:
        bounds = f"{shown['ge']}\N{EN DASH}{shown['le']}"
    return f"integer {bounds}".strip() if kind is int else bounds or "number"


def _as_yaml(value: object) -> str:
    match value:
        case Schedule(end=None):
            return _as_yaml(value.start)
        case Schedule():
            given = value.model_dump(exclude_defaults=True).items()
            return "{" + ", ".join(f"{key}: {_as_yaml(part)}" for key, part in given) + "}"
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() if value >= 10_000:
            return f"{value:_}"
        case float():
            return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 0.01 else f"{value:g}"
    return str(value)


def _as_python(value: object) -> str:
    return f"{value:_}" if type(value) is int else repr(value).replace("'", '"')


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path.read_text()))
