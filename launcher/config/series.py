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
    """This maps each dotted config key that the sweep varies to a list of values, or to a range
    `{low, high, log}`. A range is sampled on a logarithmic scale if `log` is `true`, and gives
    whole numbers if both ends are written as whole numbers."""
    trials: Repeats | None = None
    """The sweep tries this many combinations of the parameters, each of which is called a trial.
    `null` runs the whole grid, or 20 trials if any parameter is a range."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Each trial is trained once with each of these seeds, and its score is their mean. `null`
    trains it once, with `run.seed`."""
    metric: Literal["sharpe", "total_return"] | None = None
    """Trading trials are ranked on the validation bars by their Sharpe ratio with `sharpe`, or by
    their total return with `total_return`. `null` means `sharpe`."""
    prune: bool = False
    """If `true`, a trial is stopped early when its best return so far is below the median that
    earlier trials had at the same point in their training."""
    parallel: Annotated[Any, AfterValidator(_check_parallel)] = 1
    """This many runs train [side by side](sweeps.md#runs-side-by-side). `auto` trains as many as
    there are cores for, counting one core for each worker and actor."""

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
    """If `test` is `null`, the bars after the first training period are cut into this many test
    periods, one for each fold."""
    train: Length = None
    """Each fold trains on a period of this length just before its test, given as a number of bars
    or a time such as `2 years`. `null` means half of all the bars."""
    test: Length = None
    """Each test period has this length, as a number of bars or a time such as `6 months`, though
    the last may be shorter. With `null`, the length follows from `folds`."""
    validation: Annotated[Number, Field(gt=0, lt=1)] = 0.2
    """This fraction of each training period is held out, at its end, for validation. It applies
    only if the config has an `evaluation` section, or `walk_forward.sweep` is `true`."""
    expanding: bool = False
    """If `true`, every fold trains from the first bar, so the training period grows with each fold.
    If `false`, it keeps the length `train` and moves forward."""
    warm_start: bool = False
    """If `true`, each fold starts from the previous fold's weights instead of from scratch. It
    cannot be combined with `walk_forward.sweep`."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Each fold trains one agent with each of these seeds, and trades the mean of their positions.
    With `null`, each fold trains one agent, or with `walk_forward.sweep`, one for each of
    `sweep.seeds`."""
    sweep: bool = False
    """If `true`, each fold runs the config's `sweep`, ranks the trials on its own validation bars,
    and trades the best one in its test period."""

    @pydantic.model_validator(mode="after")
    def _check_sweep(self) -> Self:
        if self.sweep and self.warm_start:
            raise ValueError("warm_start cannot go with sweep, which may choose another network")
        return self
