"""What a cluster asks of the hosts that run its tasks, and what it hears from them."""

from typing import Protocol

from launcher.protocol.messages import Message, Order, Record, Role


class Start(Record, frozen=True):
    task: str
    start_id: int  # tells this process's events from those of the task's others
    role: Role
    seed: int
    saved_step: int
    attempt: int


class Tell(Record, frozen=True):
    task: str
    order: Order


class Kill(Record, frozen=True):
    task: str


Command = Start | Tell | Kill


class Ended(Record, frozen=True):
    cause: str
    is_host_lost: bool = False  # its host went, so it costs the task no restart


class TaskEvent(Record, frozen=True):
    task: str
    start_id: int
    message: Message | Ended


class Hosts(Protocol):
    def has(self, task: str) -> bool:
        """Whether the task's host is there."""

    def send(self, command: Command) -> None: ...

    def receive(self, timeout: float) -> list[TaskEvent]: ...
