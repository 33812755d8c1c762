"""Defines the base class, the value types and the conditions of every section of a config."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import BeforeValidator, Field

from a3c import plugins


@dataclass(frozen=True)
class OnlyIf:
    """Marks a key, in its `Annotated` type, as having an effect only under a condition.

    A key that is changed from its default while the condition fails gets a warning.

    Attributes:
        words: the condition, to follow "it applies only if".
        holds: a function of the run's config, which also has the `domain`, the `observation_space`
            and `is_resuming`. While one that it reads is not known yet, it is taken to hold.
    """

    words: str
    holds: Callable[[Any], object]


class Needs(OnlyIf):
    """Marks a key as `OnlyIf` does, but a change without effect is an error."""


class Section(pydantic.BaseModel):
    """Holds an immutable group of settings, and refuses unknown keys."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value

    @classmethod
    def conditions(cls, name: str) -> list[OnlyIf]:
        """Returns a key's conditions. A subclass that declares it again keeps its bases'."""
        bases = [base for base in reversed(cls.__mro__) if issubclass(base, Section)]
        fields = [base.model_fields[name] for base in bases if name in base.model_fields]
        found = (mark for field in fields for mark in field.metadata if isinstance(mark, OnlyIf))
        return list(dict.fromkeys(found))

    def is_given(self, key: str) -> bool:
        """Returns whether a dotted key has been set, rather than left to its default."""
        name, _, rest = key.partition(".")
        return getattr(self, name).is_given(rest) if rest else name in self.model_fields_set

    def is_changed(self, key: str) -> bool:
        """Returns whether a dotted key differs from its default.

        Whether it was given would not do, since a stored config spells out every default.
        """
        name, _, rest = key.partition(".")
        value = getattr(self, name)
        return value.is_changed(rest) if rest else value != type(self).model_fields[name].default

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy that has these values, by dotted key. They are not checked."""
        update: dict[str, Any] = {}
        for key, value in values.items():
            name, _, rest = key.partition(".")
            section = update.get(name, getattr(self, name))
            update[name] = section.with_values({rest: value}) if rest else value
        return self.model_copy(update=update)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Returns a copy that has these values for the dotted keys that have not been set."""
        return self.with_values({k: v for k, v in defaults.items() if not self.is_given(k)})

    def as_data(self) -> Any:
        """Returns what a user would write. Unlike `model_dump`, it keeps users' objects."""
        return {name: _as_data(value) for name, value in self}


def _as_data(value: Any) -> Any:
    if isinstance(value, Section):
        return value.as_data()
    if type(value) is list:
        return [_as_data(item) for item in value]
    if type(value) is dict and any(isinstance(item, Section) for item in value.values()):
        return {key: _as_data(item) for key, item in value.items()}
    return str(value) if isinstance(value, Path) else value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_text(value: Any) -> Any:
    """Converts a scalar to text, since YAML reads `tag: 2024` as a number."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, bool | list | dict | None) else str(value)


def check_path(value: Any) -> Path:
    """Validates a path, and makes it absolute."""
    text = _as_text(value)
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise ValueError("should be a path")
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111


Text = Annotated[str, BeforeValidator(_as_text)]
AbsolutePath = Annotated[Path, BeforeValidator(check_path)]
Integer = Annotated[int, BeforeValidator(_refuse_boolean), Field(lt=2**63)]
Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Count = Annotated[Integer, Field(gt=0)]
NonNegativeInteger = Annotated[Integer, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Arguments = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


def plugin(*built_in: str) -> Callable[[Any], Any]:
    """Returns a validator for a built-in name, a "module:Name" or a class. It imports nothing."""

    def validate(value: Any) -> Any:
        if isinstance(value, type):
            return plugins.reference_to(value) or value
        if isinstance(value, str) and (value in built_in or plugins.is_reference(value)):
            return value
        raise ValueError(f"should be {', '.join(built_in)} or module:Name")

    return validate
