"""Writes api.md from the signatures and docstrings of the public names. Run `make docs`."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.runtime import import_tensorflow

PAGE = Path(__file__).with_name("api.md")
_PACKAGES = ("launcher", "a3c", "envs.trading", "envs.planning")
_OPENING = """\
# Python reference

<!-- This page is generated from the source by `make docs`. -->

These are the public names. [The Python guide](python.md) and [Extending](extending.md) show how
they are used together.
"""


def page() -> str:
    import_tensorflow()  # quietly
    paragraphs = [_OPENING.rstrip()]
    for package in _PACKAGES:
        module = importlib.import_module(package)
        paragraphs.append(f"## {package}")
        for name in sorted(module.__all__, key=str.lower):
            paragraphs += [f"### {name}", *_entry(f"{package}.{name}", getattr(module, name))]
    return "\n\n".join(paragraphs) + "\n"


def _entry(name: str, value: Any) -> Iterator[str]:
    is_class = isinstance(value, type)
    constructor = getattr(value, "__init__", None) if is_class else value
    is_ours = getattr(constructor, "__module__", "").startswith(_PACKAGES)
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    arguments = _arguments(constructor) if is_ours and not is_record else ""
    yield f"`{name}{arguments}`"
    yield _as_markdown(value.__doc__)
    if is_record:
        fields = [field for field in value.__annotations__ if not field.startswith("_")]
        yield f"Its fields are {', '.join(f'`{field}`' for field in fields)}."
    if is_class and (members := list(_members(value))):
        yield "\n".join(["| Member | Meaning |", "|---|---|", *members])


def _members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        is_method = inspect.isfunction(member)
        if name[0] != "_" and (is_method or isinstance(member, property)) and member.__doc__:
            text = " ".join(_as_markdown(member.__doc__).split()).replace("|", "\\|")
            yield f"| `{name}{_arguments(member) if is_method else ''}` | {text} |"


def _arguments(function: Any) -> str:
    """Returns a signature without `self` and the annotations, which name private types."""
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return str(inspect.Signature(plain))


def _as_markdown(docstring: str) -> str:
    """Turns the indented entries under "Args:" and "Raises:" into lists."""
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(docstring))
    text = re.sub(r"^ {4}([\w, *]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^(Args|Raises|Returns|Attributes):$", r"\1:\n", text, flags=re.MULTILINE)
    return text.replace("Args:", "Arguments:")


if __name__ == "__main__":
    PAGE.write_text(page())
