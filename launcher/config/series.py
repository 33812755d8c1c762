"""Defines the `sweep` and `walk_forward` sections of a config."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from a3c.config.limits import MOST_PROCESSES, Repeats, Thousands
from a3c.config.schema import Needs, NonNegativeInteger, Number, OnlyIf, Section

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
    """Each dotted key's list of values, or range `{low, high, log}`: of whole numbers if both ends
    are."""
    trials: Repeats | None = None
    """Combinations to try; `null` is the whole grid, or 20 if there is a range."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Seeds over which each trial's score is averaged; `null` is `run.seed`."""
    metric: Literal["sharpe", "total_return"] | None = None
    """What ranks trading trials on the validation bars; `null` is `sharpe`."""
    prune: bool = False
    """Stop a trial whose best return is below the median of earlier ones at that point."""
    parallel: Annotated[Any, AfterValidator(_check_parallel)] = 1
    """Runs [side by side](sweeps.md#runs-side-by-side), or `auto` for as many as have a core for
    each worker and actor."""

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
_VALIDATES = OnlyIf(
    "the config has an `evaluation` section, or walk_forward.sweep is true",
    lambda c: c.evaluation or c.walk_forward.sweep,
)


class WalkForwardSettings(Section):
    """Holds the `walk_forward` section: how the bars are cut into folds."""

    folds: Annotated[Thousands, Needs("test is unset", lambda c: not c.walk_forward.test)] = 4
    """Test periods after the first training period."""
    train: Length = None
    """Length of a training period; `null` is half of the bars."""
    test: Length = None
    """Length of a test period. The last may be shorter."""
    validation: Annotated[Number, Field(gt=0, lt=1), _VALIDATES] = 0.2
    """Share held out at the end of each training period."""
    expanding: bool = False
    """Train every fold from the first bar."""
    warm_start: bool = False
    """Start each fold from the previous one's weights. Not with `sweep`."""
    seeds: Annotated[list[NonNegativeInteger], Field(min_length=1)] | None = None
    """Seeds of the agents whose mean position is traded; `null` is one agent, or with `sweep`,
    `sweep.seeds`."""
    sweep: Annotated[bool, Needs("the config has a `sweep` section", lambda c: c.sweep)] = False
    """Run the sweep in each fold, and trade its best trial."""

    @pydantic.model_validator(mode="after")
    def _check_sweep(self) -> Self:
        if self.sweep and self.warm_start:
            raise ValueError("warm_start cannot go with sweep, which may choose another network")
        return self
