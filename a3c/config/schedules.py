"""Settings that change over a run, and the budget that they follow."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import pydantic

from a3c.config.schema import Count, NonNegative, Section


@dataclass(frozen=True)
class Counters:
    """Totals over all workers and over every resumption of the run."""

    global_step: int = 0  # environment steps
    updates: int = 0  # applied gradients: the version of the weights
    training_secs: float = 0.0
    games: int = 0  # if the algorithm counts them


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit it reaches first."""

    max_env_steps: int | None = None
    max_secs: float | None = None
    max_games: int | None = None

    def is_spent(self, counters: Counters) -> bool:
        return self.spent(counters) >= 1

    def spent(self, counters: Counters) -> float:
        """The share that is gone, of whichever limit is nearest."""
        return max(self._shares(counters), default=0.0)

    def fraction(self, counters: Counters) -> float:
        """How far schedules have come: by steps if those are limited, or else games, or time."""
        return next(iter(self._shares(counters)), 0.0)

    def _shares(self, counters: Counters) -> list[float]:
        used = counters.global_step, counters.games, counters.training_secs
        limits = self.max_env_steps, self.max_games, self.max_secs
        return [count / limit for count, limit in zip(used, limits, strict=True) if limit]


class Schedule(Section):
    """A number, or a path from `start` to `end` over `steps` (by default, the run's budget)."""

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
        if self.shape == "exponential" and not (self.start and self.end):
            raise ValueError("an exponential schedule cannot start or end at 0")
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
