"""What a cluster asks of the hosts that run its tasks, and what it hears from them."""

from dataclasses import dataclass
from typing import Protocol

from launcher.protocol.messages import Message, Order, Role


@dataclass(frozen=True)
class Start:
    task: str
    life: int  # tells this process's events from those of the task's others
    role: Role
    seed: int
    saved_step: int
    attempt: int


@dataclass(frozen=True)
class Tell:
    task: str
    order: Order


@dataclass(frozen=True)
class Kill:
    task: str


Command = Start | Tell | Kill


@dataclass(frozen=True)
class Gone:
    cause: str
    is_blameless: bool = False  # its host went, so it costs the task no restart


@dataclass(frozen=True)
class TaskEvent:
    task: str
    life: int
    message: Message | Gone


class Hosts(Protocol):
    def has(self, task: str) -> bool:
        """Whether the task's host is there."""

    def send(self, command: Command) -> None: ...

    def receive(self, timeout: float) -> list[TaskEvent]: ...
