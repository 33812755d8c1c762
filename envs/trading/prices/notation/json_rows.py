"""Reads JSON as a frame: records, rows, JSON lines, and the layouts of pandas."""

import json
import re
from dataclasses import replace
from typing import Any

import pandas as pd

from envs.tables.table import Origin, check_not_sparse
from envs.trading.prices.notation.headings import count_roles, role_of

_START = re.compile(r'\s*+(\[\s*+[\[{\]]|\{\s*+["}]|\[\s*+[-\d"][^\n\]]*,[^\n\]]*\])')
_SECOND_DOCUMENT = re.compile(r"[}\]][ \t]*+[\r\n]\s*+[{\[]")
# An integer that is too long for NumPy becomes a float.
_DECODER = json.JSONDecoder(parse_int=lambda digits: (int if len(digits) < 20 else float)(digits))


def is_json(text: str) -> bool:
    """Recognises the start of JSON, but not a header such as `[Date],[Close]`."""
    return _START.match(text[:2000]) is not None


def to_frame(text: str, origin: Origin) -> pd.DataFrame:
    frame = _to_frame(parse(text, origin), origin)
    if frame.empty:
        raise origin.error("its JSON holds no rows")
    if frame.index.astype(str).str.fullmatch(r"[0-9]{1,18}").all():
        frame.index = frame.index.astype("int64")  # JSON's keys are always text
    return frame


def parse(text: str, origin: Origin) -> Any:
    """Returns the value of one document, or a list of those on each line."""

    def load(document: str, first_line: int) -> Any:
        try:
            return _DECODER.decode(document)
        except RecursionError:
            raise origin.error("its JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            problem = f"it is not valid JSON: {error.msg}"
            raise replace(origin, first_line=first_line).error(problem, error.lineno - 1) from None

    if not _SECOND_DOCUMENT.search(text):
        return load(text, 1)
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [load(line, number) for number, line in lines if line.strip()]


def _to_frame(value: Any, origin: Origin) -> pd.DataFrame:
    if isinstance(value, list):
        return _from_rows(value, origin)
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return _from_split(value, origin)
    if columns := _columns_within(value):
        return pd.DataFrame(columns)
    nested = {key: part for key, part in value.items() if isinstance(part, list | dict) and part}
    if not nested:  # a price for each time
        return pd.Series(value).map(_cell).to_frame("close")
    tables = [key for key, part in nested.items() if _is_table(part)]
    if tables := tables or [key for key, part in nested.items() if _holds_rows(part)]:
        if len(tables) > 1:
            raise origin.error(f"it holds several tables, {tables[:5]}; pass each as a frame")
        return _to_frame(nested[tables[0]], origin)

    frame = _from_rows(list(nested.values()), origin, may_have_header=False).set_axis(list(nested))
    is_by_time = count_roles(list(map(str, frame.columns[:100]))) > count_roles(list(nested)[:100])
    return frame if is_by_time else frame.T.infer_objects()


def _columns_within(answer: dict[str, Any]) -> dict[str, list[Any]]:
    """Gathers lists that are as long as a close's, from any depth, as Yahoo's answer needs."""
    found, pending = [], list(answer.items())
    for key, part in pending:  # which grows as objects are found
        part = part[0] if isinstance(part, list) and len(part) == 1 else part
        if isinstance(part, dict):
            pending += part.items()
        elif isinstance(part, list) and not any(isinstance(cell, list | dict) for cell in part):
            found.append((key, part))
    lengths = [len(part) for key, part in found[:100] if role_of(key) == "close"]
    columns = [(key, part) for key, part in found if [len(part)] == lengths]
    return dict(columns) if len(dict(columns)) == len(columns) else {}


def _holds_rows(part: list[Any] | dict[str, Any]) -> bool:
    """Recognises an object with a list of rows beside other values, as Kraken's answer has."""
    members = part.values() if isinstance(part, dict) else ()
    return any(isinstance(member, list) and member and _is_table(member) for member in members)


def _is_table(part: list[Any] | dict[str, Any]) -> bool:
    """Tells the rows or columns within a service's answer from one row or one column."""
    members = part.values() if isinstance(part, dict) else part
    return all(isinstance(member, list | dict) for member in members)


def _from_split(value: dict[str, Any], origin: Origin) -> pd.DataFrame:
    frame = _from_rows(value["data"], origin, may_have_header=False)
    index = value.get("index", list(range(len(frame))))
    if not isinstance(index, list) or frame.shape != (len(index), len(value["columns"])):
        raise origin.error("its data does not fit its index and columns")
    return frame.set_axis(list(map(str, value["columns"])), axis=1).set_axis(
        list(map(_cell, index))
    )


def _from_rows(rows: list[Any], origin: Origin, *, may_have_header: bool = True) -> pd.DataFrame:
    if not all(isinstance(row, list | dict) for row in rows):
        raise origin.error("its JSON should be a list of records or of rows")
    records = [_flattened(row) for row in rows]
    keys = {key for record in records for key in record}
    filled = sum(map(len, records))
    check_not_sparse(max(len(rows), len(keys)), min(len(rows), len(keys)), filled, origin)
    first = list(records[0].values()) if rows and isinstance(rows[0], list) else []
    if may_have_header and count_roles([cell for cell in first if isinstance(cell, str)]) > 1:
        return pd.DataFrame(records[1:]).rename(columns=records[0])
    return pd.DataFrame(records)


def _flattened(row: list[Any] | dict[str, Any]) -> dict[Any, Any]:
    """Returns a row's cells by key. Those of a record within it get keys such as "bid close"."""
    cells: dict[Any, Any] = {}
    for key, part in row.items() if isinstance(row, dict) else enumerate(row):
        if isinstance(part, dict):
            cells |= {f"{key} {inner}": _cell(cell) for inner, cell in part.items()}
        else:
            cells[key] = _cell(part)
    return cells


def _cell(value: Any) -> Any:
    return None if isinstance(value, list | dict) else value
