"""Describes how a run ends."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from a3c.errors import InputError as InputError  # `launcher` exports it from here

Outcome = Literal["finished", "stopped", "interrupted", "failed"]


class RunError(RuntimeError):
    """A process of the run failed. The message gives the cause, and train.log the traceback."""


@dataclass(frozen=True)
class RunResult:
    """Holds the outcome of a run and its final metrics."""

    run_dir: Path
    status: Outcome  # finished: the budget is spent; stopped: by a callback or the evaluator
    env_steps: int
    updates: int = 0
    training_secs: float = 0.0
    steps_per_second: float | None = None  # in this launch, start-up excluded
    episode_return: float | None = None  # the mean of the last 100 episodes
    best_return: float | None = None  # of the weights in best/, as the evaluator scored them
    profile: dict[str, float] = field(default_factory=dict)  # workers' seconds, by phase
    games: int = 0  # that a planner's search has played
    test_objective: float | None = None  # a planner's mean objective over the test set

    def summary(self) -> dict[str, Any]:
        """Returns the content of `summary.json`."""
        return {name: value for name, value in vars(self).items() if name != "run_dir"}
