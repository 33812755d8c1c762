"""What passes between the launcher and a worker or the evaluator."""

import enum
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from gymnasium import Space

from a3c.errors import InputError, describe
from a3c.parameters.checkpoints import step_of
from a3c.rollout import Episode
from a3c.schedules import Counters
from launcher.config import Config, EnvSettings


@dataclass(frozen=True)
class Plan:
    """What every worker is told at the start."""

    config: Config
    env: EnvSettings  # to build in place of the config's, with any data already parsed
    evaluation_env: EnvSettings | None  # the same, with `evaluation.env_kwargs`
    spaces: tuple[Space, Space]  # of observations and of actions
    run_dir: Path
    checkpoint: Path | None  # to resume from
    warm_start: Path | None

    @property
    def start_step(self) -> int:
        return step_of(self.checkpoint) if self.checkpoint else 0


class Order(enum.Enum):
    STOP = enum.auto()
    OTHERS_STOPPED = enum.auto()  # the weights are final, for a last save or evaluation
    HURRY = enum.auto()  # the run was stopped, and needs no last evaluation


@dataclass(frozen=True)
class Joined:
    """The worker holds the shared weights, and is about to train."""

    counters: Counters


@dataclass(frozen=True)
class Report:
    """What a worker did since its last report."""

    time: float
    counters: Counters
    metrics: dict[str, float] = field(default_factory=dict)  # means over updates
    episodes: list[Episode] = field(default_factory=list)
    phase_secs: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Stopped:
    """The worker will send no more gradients."""


@dataclass(frozen=True)
class Finished:
    """The worker has only its clean-up left, and if it is the chief, has saved."""


@dataclass(frozen=True)
class Saved:
    counters: Counters


@dataclass(frozen=True)
class Evaluated:
    env_steps: int  # of the weights
    mean_return: float
    best_return: float
    stops_run: bool


@dataclass(frozen=True)
class Output:
    """A line for the user's screen."""

    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class Failure:
    process: str
    cause: str
    details: str = ""
    is_bad_input: bool = False

    @classmethod
    def of(cls, process: str, error: BaseException) -> Self:
        bad_input = isinstance(error, InputError)
        details = "".join(traceback.format_exception(error))
        return cls(process, str(error) if bad_input else describe(error), details, bad_input)


Message = Joined | Report | Stopped | Finished | Saved | Evaluated | Output | Failure


class Channel(Protocol):
    """A worker's line to the launcher."""

    def send(self, message: Message) -> None: ...

    def should_stop(self) -> bool: ...

    def should_hurry(self) -> bool: ...

    def wait_for_others(self) -> None:
        """Returns once no other worker is training."""
