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
    """Holds the outcome of a run and its final metrics.

    Attributes:
        run_dir: The run's directory.
        status: "finished" (the budget is spent) or "stopped" (by a callback or the evaluator).
            `summary.json` may also say "interrupted" or "failed".
        env_steps: Environment steps, over all launches.
        updates: Gradients applied, over all launches.
        training_secs: Seconds of training, over all launches.
        steps_per_second: Speed of this launch, from its first update.
        episode_return: Mean of the last 100 episodes, or None if none has ended.
        best_return: The evaluator's score of the weights in `best/`, or None.
        profile: The workers' seconds, by phase.
        games: Games that a planner's search has played.
        test_objective: A planner's mean objective in the final test.
    """

    run_dir: Path
    status: Outcome
    env_steps: int
    updates: int = 0
    training_secs: float = 0.0
    steps_per_second: float | None = None
    episode_return: float | None = None
    best_return: float | None = None
    profile: dict[str, float] = field(default_factory=dict)
    games: int = 0
    test_objective: float | None = None

    def summary(self) -> dict[str, Any]:
        """Returns the content of `summary.json`."""
        return {name: value for name, value in vars(self).items() if name != "run_dir"}
