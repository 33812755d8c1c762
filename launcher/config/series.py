"""The `sweep` and `walk_forward` sections of a config."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from a3c.config.schema import Count, NonNegativeInteger, Number, Section

DURATION = re.compile(r"(?P<count>[1-9]\d*) ?(?P<unit>minute|hour|day|week|month|year)s?")
_NOT_SWEPT = {
    "run.seed": "list seeds in sweep.seeds",
    "run.log_dir": "each trial has its own",
    "env.id": "scores on different tasks cannot be compared",
    "evaluation.env_kwargs": "every trial must be judged alike",
    **{
        f"env.kwargs.{key}": "every trial must be judged on the same bars"
        for key in ("split", "splits", "period")
    },
    "sweep": "it is not a setting of a run",
}


class Range(Section):
    """Of whole numbers if both ends are written as such."""

    low: int | Number
    high: int | Number
    log: bool = False

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low must be under high, and with `log`, above 0")
        return self


def _space(value: Any) -> Range | list[Any]:
    if isinstance(value, list | tuple | range) and len(value):
        return list(value)
    if isinstance(value, dict) and {"low", "high"} <= value.keys():
        return Range(**value)
    raise ValueError("should be a list of values, or a range such as {low: 0.1, high: 1.0}")


def _check_keys(parameters: dict[str, Any]) -> dict[str, Any]:
    for key in parameters:
        for fixed, reason in _NOT_SWEPT.items():
            if f"{key}.".startswith(f"{fixed}.") or fixed.startswith(f"{key}."):
                raise ValueError(f"{key} cannot be swept: {reason}")
    return parameters


class SweepSettings(Section):
    parameters: Annotated[
        dict[str, Annotated[Any, AfterValidator(_space)]], AfterValidator(_check_keys)
    ] = {}
    """By dotted key: a list of values, or a range `{low, high, log}`, which is of whole numbers if
    both ends are written so."""
    trials: Count | None = None
    """How many are run. `null`: the whole grid, or else 20."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Each trial is trained once on each. `null`: `run.seed`."""
    metric: Literal["sharpe", "total_return"] | None = None
    """For trading: `sharpe`, which `null` means, or `total_return`."""
    prune: bool = False
    """Give up trials that lag."""

    @pydantic.model_validator(mode="after")
    def _check_pruning(self) -> Self:
        rescaling = ("env.kwargs.reward", "env.kwargs.episode_")
        if self.prune and (keys := [key for key in self.parameters if key.startswith(rescaling)]):
            raise ValueError(f"prune compares returns, whose scale {keys[0]} would change")
        return self

    def as_data(self) -> Any:
        spaces = self.parameters.items()
        plain = {key: s.as_data() if isinstance(s, Range) else s for key, s in spaces}
        return super().as_data() | {"parameters": plain}


def _length(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (type(value) is int and value > 0) or DURATION.fullmatch(str(value)):
        return value
    raise ValueError('should be a number of bars, or a time such as "10 days" or "6 months"')


Length = Annotated[Any, BeforeValidator(_length)]


class WalkForwardSettings(Section):
    folds: Count = 4
    """Without `test`, the rest of the bars are cut into this many."""
    train: Length = None
    """The length before each test. `null`: half the bars."""
    test: Length = None
    """Each test's length. The last may be shorter."""
    validation: Annotated[Number, Field(gt=0, lt=1)] = 0.2
    """With `evaluation:`, the share of `train` that is held out for it."""
    expanding: bool = False
    """Every fold trains from the first bar."""
    warm_start: bool = False
    """Each fold starts from the last one's weights."""

    @pydantic.model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.test:
            self.refuse_changes("folds", unless="test is unset")
        return self
