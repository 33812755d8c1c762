"""Defines the options of the price reader, and checks their types."""

import dataclasses
import functools
import re
import reprlib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args

import pandas as pd
import pydantic

from envs.tables.numbers import DecimalMark
from envs.tables.table import TableError
from envs.trading.prices.notation.headings import other_role
from envs.trading.prices.notation.periods import Period, to_lag, to_period

KeyRole = Literal["date", "time", "instrument"]
Role = Literal[KeyRole, "open", "high", "low", "close", "volume", "adjusted", "bid", "ask"]
Returns = Literal["percent", "fraction", "relative", False]
AdjustedFor = Literal["nothing", "splits", "all"]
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
    name: str | None  # of the one column that a wide table gives each instrument
    options: "Options"


def _to_joins(value: Any) -> tuple[Join, ...]:
    listed = [] if value is None else value if isinstance(value, list | tuple) else [value]
    return tuple(each if isinstance(each, Join) else _to_join(each) for each in listed)


def _to_join(given: Any) -> Join:
    if not isinstance(given, Mapping) or "source" not in given:
        raise TableError("it should be a mapping with a source and a lag, or a list of them")
    if unknown := given.keys() - (known := ("source", "lag", "name", "columns", *PARSING)):
        raise TableError(f"it has no key {unknown.pop()!r}; its keys are {', '.join(known)}")
    if given.get("lag") is None:
        raise TableError(
            'it needs a lag, the time from each date to its publication, such as "45D" or "0D"'
        )
    options = Options(**{key: given[key] for key in given.keys() - {"source", "lag", "name"}})
    if options.columns.keys() - KEY_ROLES:
        raise TableError(f"it takes only {', '.join(KEY_ROLES)} in its columns")
    lag, name = (
        _converted("lag", _Lag, given["lag"]),
        _converted("name", str | None, given.get("name")),
    )
    return Join(given["source"], lag, name, options)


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
    returns: Returns | None = None
    adjusted_for: AdjustedFor | None = None
    spread_unit: pydantic.PositiveFloat | None = None
    dividend_column: str | None = None  # these two are arguments of `Trading-v0`
    split_column: str | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            object.__setattr__(self, field.name, _converted(field.name, field.type, value))
        try:
            object.__setattr__(self, "join", _to_joins(self.join))
        except TableError as error:
            raise TableError(f"join: {error}") from None

    def event_columns(self, headings: Collection[str]) -> dict[str, str]:
        """Returns which of these headings is that of the "dividend", and which of the "split"."""
        named = {"dividend": self.dividend_column, "split": self.split_column}
        found = {role: h for h in reversed([*headings]) if (role := other_role(h)) in named}
        chosen = {role: named[role] or found.get(role) for role in named}
        return {role: h for role, h in chosen.items() if h and h in headings}


_adapter = functools.cache(pydantic.TypeAdapter)


def _converted(name: str, kind: Any, value: object) -> Any:
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        subject = f"a key of {name}" if "[key]" in problem["loc"] else name
        wanted = re.sub(r"^Input |^Value error, |, unable to .*", "", problem["msg"])
        raise TableError(f"{subject} {wanted}, not {reprlib.repr(problem['input'])}") from None
