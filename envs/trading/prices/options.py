"""Defines the options of the price reader, and checks their types."""

import dataclasses
import functools
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import pandas as pd
import pydantic

from envs.tables.numbers import DecimalMark
from envs.tables.table import TableError
from envs.trading.prices.periods import Period, to_lag, to_period

KeyRole = Literal["date", "time", "instrument"]
Role = Literal[KeyRole, "open", "high", "low", "close", "volume", "adjusted", "bid", "ask"]
KEY_ROLES = get_args(KeyRole)
PARSING = ("dayfirst", "date_format", "decimal", "sheet", "encoding")  # hold for a whole table


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a name or a position")
    return value


Place = Annotated[str | int, pydantic.BeforeValidator(_not_a_flag)]


class Join(NamedTuple):
    """Names an outside series, and how long after its dates its values were published."""

    source: Any
    lag: pd.Timedelta
    options: "Options"


def _to_joins(value: Any) -> tuple[Join, ...]:
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return tuple(each if isinstance(each, Join) else _to_join(each) for each in listed)


def _to_join(given: Any) -> Join:
    if not isinstance(given, Mapping) or "source" not in given:
        raise TableError("it should be a mapping with a source and a lag, or a list of them")
    if unknown := given.keys() - {"source", "lag", "columns", *PARSING}:
        known = ", ".join(("source", "lag", "columns", *PARSING))
        raise TableError(f"it has no key {unknown.pop()!r}; its keys are {known}")
    if given.get("lag") is None:
        raise TableError(
            'it needs a lag, the time from each date to its publication, such as "45D" or "0D"'
        )
    options = Options(**{key: given[key] for key in given.keys() - {"source", "lag"}})
    if options.columns.keys() - KEY_ROLES:
        raise TableError(f"it takes only {', '.join(KEY_ROLES)} in its columns")
    return Join(given["source"], _converted("lag", _Lag, given["lag"]), options)


_Lag = Annotated[Any, pydantic.PlainValidator(to_lag)]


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
    resample: Annotated[Period, pydantic.PlainValidator(to_period)] | None = None
    join: Any = ()  # becomes a tuple of `Join`
    uncorrected: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if self.uncorrected and field.name in ("adjust", "dayfirst") and value is not None:
                value = bool(value)
            object.__setattr__(self, field.name, _converted(field.name, field.type, value))
        try:
            object.__setattr__(self, "join", _to_joins(self.join))
        except TableError as error:
            raise TableError(f"join: {error}") from None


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
