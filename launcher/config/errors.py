"""Explains pydantic's errors in the terms of a config file."""

import difflib
import reprlib
import typing
from collections.abc import Iterator
from typing import Any

import pydantic

from a3c.config.schema import Section
from a3c.config.trainer import built_in_settings
from launcher.config.other_libraries import counterpart
from launcher.config.showing import redacted


def explain(error: pydantic.ValidationError, schema: type[Section]) -> list[str]:
    """Returns one line for each problem, starting with its dotted key."""
    known = list(dotted_keys(schema))
    return [_explain_one(problem, known) for problem in error.errors(include_url=False)]


def _explain_one(problem: Any, known: list[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    value = problem["input"]
    instead = counterpart(key.rpartition(".")[2])
    match problem["type"]:
        case "extra_forbidden" if owners := _algorithms_with(*problem["loc"]):
            line = f"{key}: the chosen algorithm would ignore it; it is for {' and '.join(owners)}"
            return f"{line}. If it comes from another library: {instead}" if instead else line
        case "extra_forbidden" if instead:
            return f"{key}: unknown key; {instead}"
        case "extra_forbidden" | "invalid_key":
            nearest = _nearest(key, known)
            return f"{key}: unknown key" + (f"; did you mean {nearest}?" if nearest else "")
        case "missing":
            return f"{key}: is required"
        case "model_type":
            names = [name.rpartition(".")[2] for name in known if name.rpartition(".")[0] == key]
            message = f"should be a section with keys such as {', '.join(names[:3])}"
        case "less_than_equal" if problem["ctx"]["le"] > 1:
            message = f"the limit is {problem['ctx']['le']:,.0f}"
        case "too_long":
            return f"{key}: the limit is {problem['ctx']['max_length']:,} entries"
        case "tuple_type" | "list_type":
            message = "should be a list"
        case "int_parsing" | "int_from_float" | "int_type":
            message = "should be a whole number"
        case "float_parsing" | "float_type":
            message = "should be a number"
        case _:
            message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if isinstance(value, dict) or redacted(str(value)) != str(value):  # may hold a secret
        return f"{key}: {message}" if key else message
    return f"{key.removesuffix('.start')}: {message}, not {reprlib.repr(value)}"


def _algorithms_with(*path: Any) -> list[str]:
    key = path[1] if len(path) == 2 and path[0] == "trainer" else None
    return [name for name, kind in built_in_settings().items() if key in kind.model_fields]


def _nearest(key: str, known: list[str]) -> str | None:
    """Returns the most similar known key. One in the same section wins a near tie."""
    section, _, name = key.rpartition(".")

    def similarity(candidate: str) -> float:
        candidate_section, _, candidate_name = candidate.rpartition(".")
        ratio = difflib.SequenceMatcher(None, name.lower(), candidate_name).ratio()
        return ratio + (0.15 if candidate_section == section else 0)

    if key in known:
        return f"{name} under `{section}:`"  # written as one dotted key
    best = max(known, key=similarity)
    return best if similarity(best) >= 0.7 else None


def dotted_keys(schema: type[Section], prefix: str = "") -> Iterator[str]:
    """Yields every key of a schema, such as `run.seed`, with those of every built-in algorithm."""
    for name, field in schema.model_fields.items():
        yield prefix + name
        kinds = [field.annotation, *typing.get_args(field.annotation)]
        if prefix + name == "trainer":
            kinds = list(built_in_settings().values())
        sections = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)]
        yield from dict.fromkeys(
            key for kind in sections for key in dotted_keys(kind, f"{prefix}{name}.")
        )
