"""Defines the messages that pass between the launcher and its tasks."""

import enum
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import msgspec
from gymnasium import Space

from a3c.actors.traffic import Traffic
from a3c.config.endpoints import Endpoint
from a3c.config.schedules import Counters
from a3c.errors import InputError, describe
from a3c.rollout import Episode
from a3c.storage.checkpoints import checkpoint_path
from a3c.storage.saved_run import SavedRun
from launcher.config.schema import Config, EnvSettings
from launcher.domains.base import Domain
from launcher.domains.environments import training_seed
from launcher.runs.episodes import RolloutEnd
from launcher.runs.journal import Entry


class Role(enum.StrEnum):
    """Says in what state a new process finds the run."""

    FRESH = enum.auto()  # it starts along with the servers
    REJOINING = enum.auto()  # they have a model, and others may be training it
    SAVING = enum.auto()  # a chief that is only to save that model


@dataclass(frozen=True)
class Plan:
    """Holds what a task is told when it starts."""

    config: Config
    domain: Domain
    env: EnvSettings  # to build in place of the config's, with any data already parsed
    evaluation_env: EnvSettings | None  # the same, with `evaluation.env_kwargs`
    spaces: tuple[Space, Space]  # of observations and of actions
    run_dir: Path
    start_step: int = 0  # of the last checkpoint
    warm_start: Path | None = None
    role: Role = Role.FRESH
    attempt: int = 0  # how often this task has been started before
    actors_at: Endpoint | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)  # that callbacks have set

    @property
    def checkpoint(self) -> Path | None:
        """Returns the checkpoint to start from, or None for a new model."""
        directory = SavedRun(self.run_dir).checkpoints
        return checkpoint_path(directory, self.start_step) if self.start_step else None

    def seed_of(self, task: int) -> int:
        """Returns the seed of a worker's or an actor's first environment."""
        seed, first_env = self.config.run.seed, task * self.config.cluster.num_envs
        assert seed is not None  # the launcher has drawn one
        return training_seed(seed, self.start_step, first_env, self.attempt)


class Order(enum.StrEnum):
    """Tells a running task how to end."""

    STOP = enum.auto()
    OTHERS_STOPPED = enum.auto()  # the weights are final, for a last save or evaluation
    HURRY = enum.auto()  # the run was stopped, and its last evaluation may take only seconds


class Record(msgspec.Struct, frozen=True, tag=True):
    """Tags a message with its class's name, so that it can be decoded on another host."""


class Spawned(Record, frozen=True):
    """Reports that a task's process exists."""

    pid: int


class Heartbeat(Record, frozen=True):
    """Reports that a task's process is alive."""

    progress: int  # it grows for as long as the task is not stuck


class Joined(Record, frozen=True):
    """Reports that a task holds the shared weights, and is about to begin its work."""

    counters: Counters


class Report(Record, frozen=True):
    """Holds what a worker has done since its last report."""

    time: float
    counters: Counters
    metrics: dict[str, float] = {}  # means over updates
    episodes: list[Episode] = []
    phase_secs: dict[str, float] = {}
    steps: int = 0
    traffic: Traffic | None = None
    rollouts: list[RolloutEnd] = []  # those in which `episodes` ended


class Recovered(Record, frozen=True):
    """Holds the episodes that a worker's predecessor finished, and may not have reported."""

    entries: list[Entry]


class Stopped(Record, frozen=True):
    """Reports that a worker will send no more gradients."""


class Finished(Record, frozen=True):
    """Reports that a task has only its clean-up left, and if it is the chief, has saved."""


class Saved(Record, frozen=True):
    """Reports that the chief has written a checkpoint."""

    counters: Counters


class Evaluated(Record, frozen=True):
    """Reports the score of an evaluation."""

    env_steps: int  # of the weights
    mean_return: float
    best_return: float
    stops_run: bool
    metrics: dict[str, float] = {}  # the episodes' own, such as `info/success`


class Output(Record, frozen=True):
    """Holds a line for the user's screen."""

    text: str
    is_warning: bool = False


class Failure(Record, frozen=True):
    """Describes why a process failed."""

    process: str
    cause: str
    details: str = ""  # the traceback, if an exception was raised
    error_type: str = ""  # only of an exception that is the task's own, unlike a lost connection
    raised_at: str = ""  # a file and a line
    is_bad_input: bool = False
    is_lost_connection: bool = False

    @classmethod
    def of(cls, process: str, error: BaseException, *, is_lost_connection: bool = False) -> Self:
        """Describes an exception that `process` raised."""
        details = "".join(traceback.format_exception(error))
        if is_lost_connection:
            cause = "it lost its connection to a server"
            return cls(process, cause, details, is_lost_connection=True)
        is_bad_input = isinstance(error, InputError)
        cause = str(error) if is_bad_input else describe(error)
        frames = traceback.extract_tb(error.__traceback__)
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        return cls(process, cause, details, type(error).__name__, place, is_bad_input)

    @property
    def in_brief(self) -> str:
        """Returns the cause as one short line for the screen."""
        return f"{self.error_type}, as train.log shows" if self.error_type else self.cause


_Lifecycle = Spawned | Heartbeat | Joined | Stopped | Finished | Failure
Message = _Lifecycle | Report | Recovered | Saved | Evaluated | Output


class Channel(Protocol):
    """Connects a task to its launcher."""

    @property
    def attributes(self) -> Mapping[str, Any]:
        """The newest values that callbacks have set on the environments, since the task began."""

    def send(self, message: Message) -> None:
        """Sends a message to the launcher."""

    def should_stop(self) -> bool:
        """Returns whether the task has been told to stop."""

    def should_hurry(self) -> bool:
        """Returns whether the task has been told to cut its last evaluation short."""

    def wait_for_others(self) -> None:
        """Returns once no other worker is training."""
