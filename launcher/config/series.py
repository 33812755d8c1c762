"""Defines the `sweep` and `walk_forward` sections of a config."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from a3c.config.limits import MOST_PROCESSES, Repeats, Thousands
from a3c.config.schema import NonNegativeInteger, Number, Section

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
    """Holds an interval to sample from. It is of whole numbers if both ends are written so."""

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


def _check_parallel(value: Any) -> Any:
    if value != "auto" and not (type(value) is int and 1 <= value <= MOST_PROCESSES):
        raise ValueError(f"should be auto, or a whole number from 1 to {MOST_PROCESSES:,}")
    return value


class SweepSettings(Section):
    """Holds the `sweep` section: which settings are tried, and how trials are compared."""

    parameters: Annotated[
        dict[str, Annotated[Any, AfterValidator(_space)]], AfterValidator(_check_keys)
    ] = {}
    """Maps each dotted key to a list of values, or to a range `{low, high, log}`. A range is of
    whole numbers if both ends are written so."""
    trials: Repeats | None = None
    """The number of trials. `null` runs the whole grid, or 20 trials if there is a range."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Each trial is trained once with each of these seeds. `null` uses `run.seed`."""
    metric: Literal["sharpe", "total_return"] | None = None
    """Trading trials are compared by `sharpe` or by `total_return`. `null` means `sharpe`."""
    prune: bool = False
    """Stop a trial early if its return is below the median of earlier trials."""
    parallel: Annotated[Any, AfterValidator(_check_parallel)] = 1
    """The number of runs that train [side by side](sweeps.md#runs-side-by-side). `auto` is as many
    as there are cores for."""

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
    """Holds the `walk_forward` section: how the bars are cut into folds."""

    folds: Thousands = 4
    """Without `test`, the bars after the first `train` are cut into this many test periods."""
    train: Length = None
    """The length of the training period before each test. `null` means half of the bars."""
    test: Length = None
    """The length of each test period. The last may be shorter."""
    validation: Annotated[Number, Field(gt=0, lt=1)] = 0.2
    """With `evaluation:` or `sweep`, this share of each training period is for validation."""
    expanding: bool = False
    """Every fold trains from the first bar."""
    warm_start: bool = False
    """Each fold starts from the previous fold's weights."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Each fold trains once with each of these seeds, and their mean position is traded."""
    sweep: bool = False
    """Each fold runs the config's `sweep` on its own validation bars, and trades its choice."""

    @pydantic.model_validator(mode="after")
    def _check_sweep(self) -> Self:
        if self.sweep and self.warm_start:
            raise ValueError("warm_start cannot go with sweep, which may choose another network")
        return self
