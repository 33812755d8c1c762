"""Defines the options of the price reader, and checks their types."""

import dataclasses
import functools
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from envs.tables.numbers import DecimalMark
from envs.tables.table import TableError

Role = Literal["date", "time", "open", "high", "low", "close", "volume", "adjusted"]


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a name or a position")
    return value


Place = Annotated[str | int, pydantic.BeforeValidator(_not_a_flag)]


@dataclasses.dataclass(frozen=True)
class Options:
    """Holds the overrides that `read_bars` describes. A flag may be text, such as "false"."""

    adjust: bool | None = False
    columns: Mapping[Role, Place] = dataclasses.field(default_factory=dict)
    dayfirst: bool | None = None
    date_format: str | None = None
    decimal: DecimalMark | None = None
    impossible: Literal["raise", "drop", "widen"] | None = None
    sheet: Place | None = None
    encoding: str | None = None
    uncorrected: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if self.uncorrected and field.name in ("adjust", "dayfirst") and value is not None:
                value = bool(value)
            object.__setattr__(self, field.name, _converted(field.name, field.type, value))


class UncorrectedOptions(Options):
    """Repeats the misreadings of release 0.1.0, in order to recognise the data of its runs."""

    uncorrected = True


_adapter = functools.cache(pydantic.TypeAdapter)


def _converted(name: str, kind: Any, value: object) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        subject = f"a key of {name}" if "[key]" in problem["loc"] else name
        wanted = re.sub(r"^Input |^Value error, |, unable to .*", "", problem["msg"])
        raise TableError(f"{subject} {wanted}, not {reprlib.repr(problem['input'])}") from None
