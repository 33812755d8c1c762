"""Defines the values of `env.attributes`, and what a callback may return to change them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from a3c.config.schedules import Budget, Counters, Schedule
from a3c.config.schema import Number
from a3c.errors import InputError, as_input_error

_PREFIX = "env.attributes."
_SECTIONS = ("env.", "policy.", "trainer.", "cluster.", "run.", "evaluation.", "actors.")


class AttributeSchedule(Schedule):
    """Holds a schedule of either sign. Between two integers, its values are integers."""

    start: StrictInt | Number
    end: StrictInt | Number

    def value(self, counters: Counters, budget: Budget) -> float:
        exact = super().value(counters, budget)
        return round(exact) if type(self.start) is type(self.end) is int else exact


def _as_plain(value: Any) -> Any:
    """Returns the value as JSON has it, in which form it reaches other hosts and actors."""

    def from_numpy(item: Any) -> Any:
        if not isinstance(item, np.ndarray | np.generic):
            raise ValueError(
                f"should hold numbers, text, flags or lists, not {type(item).__name__}"
            )
        return item.tolist()

    return json.loads(json.dumps(value, default=from_numpy, allow_nan=False))


def _check_value(value: Any) -> Any:
    if isinstance(value, Schedule):
        value = value.as_data()
    is_schedule = isinstance(value, dict) and "start" in value
    return AttributeSchedule.model_validate(value) if is_schedule else _as_plain(value)


Attributes = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[^\W\d]\w*$")], Annotated[Any, AfterValidator(_check_value)]
    ],
    BeforeValidator(lambda value: {} if value is None else value),
]


def values_at(attributes: Mapping[str, Any], counters: Counters, budget: Budget) -> dict[str, Any]:
    return {
        name: one.value(counters, budget) if isinstance(one, Schedule) else one
        for name, one in attributes.items()
    }


def asked_for(answer: object) -> dict[str, Any]:
    """Returns the attributes, by name, that a callback's answer sets."""
    values = {}
    for key, value in answer.items() if isinstance(answer, Mapping) else ():
        if (name := str(key).removeprefix(_PREFIX)) != key and name.isidentifier():
            with as_input_error(f"a callback's {key}", (ValueError, TypeError)):
                values[name] = _as_plain(value)
        elif str(key).startswith(_SECTIONS):
            raise InputError(f"a callback cannot set {key}, but only {_PREFIX}NAME")
    return values
