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
from envs.trading.conditions import OnlyIf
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
class _OfTable(OnlyIf):
    """Marks an option whose effect depends on what a table holds. `holds` is given its `Piece`."""

    otherwise: str  # in which {} is the kind of source


_IS_WORKBOOK = _OfTable(
    "the source is a workbook",
    lambda piece: piece.table.kind == "a workbook",
    "it is {}, and not a workbook",
)
_IS_TEXT = _OfTable(
    "the source is a text file",
    lambda piece: piece.table.kind in ("delimited text", "JSON"),
    "it is {}, and not a text file",
)
_HAS_TEXT_NUMBERS = _OfTable(
    "numbers are text", lambda piece: piece.table.has_text_numbers, "its numbers are not text"
)
_HAS_TEXT_TIMES = _OfTable(
    "times are text",
    lambda piece: piece.time_columns[0].cells.dtype.kind != "M",
    "its times are not text",
)
_HAS_ORDER = _OfTable(
    "a date can be read in two ways, without `date_format`",
    lambda piece: piece.times.has_order,
    "its dates can be read in only one way, or date_format gives the order",
)


@dataclasses.dataclass(frozen=True)
class Options:
    """Holds the options of the reader. A flag may be text, such as "false"."""

    adjust: bool | None = False
    """Scale the prices and volumes for dividends and splits."""
    columns: Mapping[Role, Place] = dataclasses.field(default_factory=dict)
    """A heading, or a position from 0, for any of `date`, `time`, `instrument`, `open`, `high`,
    `low`, `close`, `volume`, `adjusted`, `bid` and `ask`."""
    dayfirst: Annotated[bool | None, _HAS_TEXT_TIMES, _HAS_ORDER] = None
    """Whether 01/02/2024 is in February, if no date settles it."""
    date_format: Annotated[str | None, _HAS_TEXT_TIMES] = None
    """A `strptime` format, for times that are not recognised."""
    decimal: Annotated[DecimalMark | None, _HAS_TEXT_NUMBERS] = None
    """The decimal mark, if no number settles it."""
    impossible: Literal["raise", "drop", "widen"] | None = None
    """What to do with a bar whose prices lie outside its range. `None` widens a few that are
    slightly outside, and otherwise raises."""
    sheet: Annotated[Place | None, _IS_WORKBOOK] = None
    """Name or position of the sheet, if several hold prices."""
    encoding: Annotated[str | None, _IS_TEXT] = None
    """The encoding, such as `"cp1251"`, if it is misread."""
    resample: Annotated[Period, pydantic.PlainValidator(to_period)] | None = None
    """Length of the bars to make of ticks, trades or shorter bars, such as `"1min"`."""
    join: Any = ()
    """Outside series to add as columns: a mapping, or a list of them, with a `source` and the `lag`
    from a value's date to its publication, such as `"45D"`."""
    returns: Returns | None = None
    """The table holds returns, in which 1% is 1, 0.01 or 1.01, to be compounded from 100. `False`
    says that it holds prices."""
    adjusted_for: AdjustedFor | None = None
    """Which of the listed events the prices include, if they do not show it."""
    spread_unit: pydantic.PositiveFloat | None = None
    """For `Trading-v0`, the price of 1 in a column of spreads."""
    dividend_column: str | None = None  # these three are arguments of `Trading-v0`
    split_column: str | None = None
    group_column: str | None = None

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
