"""What passes between the launcher and its tasks."""

import enum
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from gymnasium import Space

from a3c.actors.traffic import Traffic
from a3c.config.endpoints import Endpoint
from a3c.config.schedules import Counters
from a3c.errors import InputError, describe
from a3c.rollout import Episode
from a3c.storage.checkpoints import checkpoint_path
from a3c.storage.saved_run import SavedRun
from launcher.config.schema import Config, EnvSettings
from launcher.domains.environments import training_seed


class Role(enum.StrEnum):
    FRESH = enum.auto()  # it starts along with the servers
    REJOINING = enum.auto()  # they have a model, and others may be training it
    SAVING = enum.auto()  # a chief that is only to save that model


@dataclass(frozen=True)
class Plan:
    """What a worker is told when it starts."""

    config: Config
    env: EnvSettings  # to build in place of the config's, with any data already parsed
    evaluation_env: EnvSettings | None  # the same, with `evaluation.env_kwargs`
    spaces: tuple[Space, Space]  # of observations and of actions
    run_dir: Path
    start_step: int = 0  # of the last checkpoint
    warm_start: Path | None = None
    role: Role = Role.FRESH
    attempt: int = 0  # how often this task has been started before
    actors_at: Endpoint | None = None

    @property
    def checkpoint(self) -> Path | None:
        directory = SavedRun(self.run_dir).checkpoints
        return checkpoint_path(directory, self.start_step) if self.start_step else None

    def seed_of(self, task: int) -> int:
        """Of a worker's or an actor's first environment."""
        seed, first_env = self.config.run.seed, task * self.config.cluster.num_envs
        assert seed is not None  # the launcher has drawn one
        return training_seed(seed, self.start_step, first_env, self.attempt)


class Order(enum.StrEnum):
    STOP = enum.auto()
    OTHERS_STOPPED = enum.auto()  # the weights are final, for a last save or evaluation
    HURRY = enum.auto()  # the run was stopped, and needs no last evaluation


@dataclass(frozen=True)
class Spawned:
    pid: int


@dataclass(frozen=True)
class Heartbeat:
    progress: int  # it grows for as long as the task is not stuck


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
    steps: int = 0
    traffic: Traffic | None = None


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
    is_lost_connection: bool = False  # another task's fault

    @classmethod
    def of(cls, process: str, error: BaseException, *, is_lost_connection: bool = False) -> Self:
        bad_input = isinstance(error, InputError)
        cause = str(error) if bad_input else describe(error)
        details = "".join(traceback.format_exception(error))
        return cls(process, cause, details, bad_input, is_lost_connection)

    @property
    def in_brief(self) -> str:
        if self.is_lost_connection:
            return "it lost its connection to a server"
        return f"{self.cause.partition(':')[0]}, as train.log shows" if self.details else self.cause


Message = (
    Spawned
    | Heartbeat
    | Joined
    | Report
    | Stopped
    | Finished
    | Saved
    | Evaluated
    | Output
    | Failure
)


class Channel(Protocol):
    """A worker's line to the launcher."""

    def send(self, message: Message) -> None: ...

    def should_stop(self) -> bool: ...

    def should_hurry(self) -> bool: ...

    def wait_for_others(self) -> None:
        """Returns once no other worker is training."""
