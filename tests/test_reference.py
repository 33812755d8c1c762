"""Checks that the docstrings, from which the Python reference is made, leave nothing out."""

import importlib
import inspect

import griffe
import pytest

from a3c import TrainerSettings

PACKAGES = ("launcher", "a3c", "envs.trading", "envs.planning")


def described(*things):
    """Returns the names under `Args:` and `Attributes:`, as the reference will read them."""
    sections = [
        section
        for thing in things
        for section in griffe.Docstring(thing.__doc__ or "").parse("google", warnings=False)
        if section.kind.value in ("parameters", "attributes")
    ]
    return {entry.name.lstrip("*") for section in sections for entry in section.value}


def gaps(thing):
    """Yields the undescribed arguments and fields of a function, or of a class and its methods."""
    assert thing.__doc__, thing
    sources, names = [thing], set()
    if not inspect.isclass(thing):
        names = set(inspect.signature(thing).parameters)
    elif hasattr(thing, "__dataclass_fields__") or hasattr(thing, "_fields"):
        names = set(inspect.get_annotations(thing))
    elif constructor := vars(thing).get("__init__"):
        sources, names = [thing, constructor], set(inspect.signature(constructor).parameters)
    for name in names - described(*sources) - {"self", "cls"}:
        if name[0] != "_":
            yield f"{thing.__qualname__}: {name}"
    for name, method in vars(thing).items() if inspect.isclass(thing) else ():
        # The reference leaves out a method with no docstring, such as an override.
        if name[0] != "_" and inspect.isfunction(method) and method.__doc__:
            yield from gaps(method)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_public_argument_and_field_is_described(package):
    module = importlib.import_module(package)
    things = [getattr(module, name) for name in module.__all__]
    # The fields of the settings are the config's keys, which docs/config.md describes.
    missing = [gap for thing in things if thing is not TrainerSettings for gap in gaps(thing)]
    assert not missing, "\n".join(sorted(missing))
