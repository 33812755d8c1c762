"""Rewrites the tables of config.md from the schema. Run `python docs/config_reference.py`."""

import ast
import inspect
import itertools
import pkgutil
import re
from pathlib import Path
from typing import Any

from a3c.config.schedules import Schedule
from a3c.config.schema import Section

PAGE = Path(__file__).with_name("config.md")
_MARKED_TABLE = re.compile(r"(<!-- (\w+): ([\w.:]+) -->\n)(?:\|.*\n)*")


def rewritten(page: str) -> str:
    """Returns the page with a class's table after each `<!-- section: module:Class -->`."""
    return _MARKED_TABLE.sub(lambda m: m[1] + _table(m[2], pkgutil.resolve_name(m[3])), page)


def _table(section: str, settings: type[Section]) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    meanings, inherited = _docstrings(settings), getattr(settings.__base__, "model_fields", {})
    for name in settings.__annotations__:
        if field := settings.model_fields.get(name):
            default = "" if field.is_required() else f"`{_as_typed(field.default)}`"
            meaning = "As [above](#trainer)." if name in inherited else meanings[name]
            rows.append(f"| `{section}.{name}` | {default} | {meaning} |")
    return "\n".join(rows) + "\n"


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
        case Schedule():
            return _as_typed(value.start)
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
