"""Defines settings that change over a run, and the budget that they follow."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import pydantic

from a3c.config.schema import Count, NonNegative, Section


@dataclass(frozen=True)
class Counters:
    """Holds totals over all workers and over every resumption of the run."""

    global_step: int = 0  # environment steps
    updates: int = 0  # applied gradients: the version of the weights
    training_secs: float = 0.0
    own: dict[str, int] = field(default_factory=dict)  # the algorithm's, by name

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        """Reads them from a row of metrics, or from a run's summary."""
        return cls(row["env_steps"], row["updates"], row["training_secs"], row)

    def latest(self, other: Self) -> Self:
        """Returns the greater of each. Workers report in any order, but counters only grow."""
        return type(self)(
            max(self.global_step, other.global_step),
            max(self.updates, other.updates),
            max(self.training_secs, other.training_secs),
            self.own | {name: max(n, self.own.get(name, 0)) for name, n in other.own.items()},
        )


@dataclass(frozen=True)
class Budget:
    """Ends a run at whichever limit it reaches first."""

    max_env_steps: int | None = None
    max_secs: float | None = None
    own: dict[str, int] = field(default_factory=dict)  # limits on the algorithm's counters

    def is_spent(self, counters: Counters) -> bool:
        return self.spent(counters) >= 1

    def spent(self, counters: Counters) -> float:
        """Returns the share that is used up of whichever limit is nearest."""
        return max(self._shares(counters), default=0.0)

    def fraction(self, counters: Counters) -> float:
        """Returns how far schedules have come: by steps if those are limited, and last by time."""
        return next(iter(self._shares(counters)), 0.0)

    def _shares(self, counters: Counters) -> list[float]:
        own = [(counters.own.get(name, 0), limit) for name, limit in self.own.items()]
        steps, secs = counters.global_step, counters.training_secs
        pairs = [(steps, self.max_env_steps), *own, (secs, self.max_secs)]
        return [count / limit if limit else 1.0 for count, limit in pairs if limit is not None]


class Schedule(Section):
    """Holds a number, or a path from `start` to `end` over `steps` (by default, the budget)."""

    start: NonNegative
    end: NonNegative | None = None
    steps: Count | None = None
    hold: float = pydantic.Field(default=0.0, ge=0, lt=1)  # the share of the path spent at `start`
    shape: Literal["linear", "cosine", "exponential"] = "linear"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Schedule) else {"start": value}

    @pydantic.model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.end is None and (self.steps or self.hold or self.shape != "linear"):
            raise ValueError("a schedule needs an end")
        if self.shape == "exponential" and self.start * (self.end or 0) <= 0:
            raise ValueError("an exponential schedule cannot start or end at 0, or cross it")
        return self

    def as_data(self) -> Any:
        return self.start if self.end is None else super().as_data()

    def value(self, counters: Counters, budget: Budget) -> float:
        if self.end is None:
            return self.start
        done = min(1.0, (Budget(self.steps) if self.steps else budget).fraction(counters))
        done = max(0.0, (done - self.hold) / (1 - self.hold))
        if self.shape == "exponential":
            return self.start * (self.end / self.start) ** done
        if self.shape == "cosine":
            done = (1 - math.cos(math.pi * done)) / 2
        return self.start + (self.end - self.start) * done
