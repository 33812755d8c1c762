"""Rewrites the tables of config.md from the schema. Run `make docs`."""

import ast
import inspect
import itertools
import pkgutil
import re
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from a3c.config.schedules import Schedule
from a3c.config.schema import Section

PAGE = Path(__file__).with_name("config.md")
_MARKED_TABLE = re.compile(r"(<!-- (\w+): ([\w.:]+) -->\n)(?:\|.*\n)*")
_TYPES: dict[Any, str] = {
    bool: "`true`, `false`",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    list: "a list",
    tuple: "a list",
    dict: "a mapping",
    Schedule: "a number or a schedule",
    types.NoneType: "`null`",
}


def rewritten(page: str) -> str:
    """Returns the page with a class's table after each `<!-- section: module:Class -->`."""
    return _MARKED_TABLE.sub(lambda m: m[1] + _table(m[2], pkgutil.resolve_name(m[3])), page)


def _table(section: str, settings: type[Section]) -> str:
    rows = ["| Key | Default | Takes | Meaning |", "|---|---|---|---|"]
    meanings, inherited = _docstrings(settings), getattr(settings.__base__, "model_fields", {})
    for name in settings.__annotations__:
        if field := settings.model_fields.get(name):
            default = "" if field.is_required() else f"`{_as_typed(field.default)}`"
            meaning = "It is described [above](#trainer)." if name in inherited else meanings[name]
            takes = _described(field.annotation, field.metadata)
            rows.append(f"| `{section}.{name}` | {default} | {takes} | {meaning} |")
    return "\n".join(rows) + "\n"


def _described(kind: Any, constraints: Sequence[Any] = ()) -> str:
    """Says in words which values a type and its constraints allow."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        inner = [one for part in parts[1:] for one in getattr(part, "metadata", [part])]
        return _described(parts[0], [*inner, *constraints])
    if origin in (typing.Union, types.UnionType):
        return ", or ".join(dict.fromkeys(_described(part, constraints) for part in parts))
    if origin is Literal:
        return ", ".join(f"`{_as_typed(choice)}`" for choice in parts)
    if kind in (int, float):
        return _TYPES[kind] + _bounds(constraints)
    is_section = isinstance(kind, type) and issubclass(kind, Section)
    return _TYPES.get(origin or kind, "a mapping" if is_section else "as described")


def _bounds(constraints: Sequence[Any]) -> str:
    signs = {"gt": ">", "ge": "≥", "le": "≤", "lt": "<"}
    limits = {key: getattr(one, key) for one in constraints for key in signs if hasattr(one, key)}
    shown = [f" {signs[key]} {limit:,.10g}" for key, limit in limits.items() if limit < 2**63]
    return " and".join(shown)


def _docstrings(settings: type[Section]) -> dict[str, str]:
    """Returns the string that follows each field of a section, by the field's name."""
    definition: Any = ast.parse(inspect.getsource(settings)).body[0]
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(text.value).split())
        for field, text in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _as_typed(value: object) -> str:
    match value:
        case Schedule(end=None):
            return _as_typed(value.start)
        case Schedule():
            given = value.model_dump(exclude_defaults=True).items()
            return "{" + ", ".join(f"{key}: {_as_typed(part)}" for key, part in given) + "}"
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int() if value >= 10_000:
            return f"{value:_}"
        case float():
            return f"{value:.0e}".replace("e-0", "e-") if 0 < value < 0.01 else f"{value:g}"
    return str(value)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
