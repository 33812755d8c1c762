"""Defines the supervisor's commands to the hosts that run its tasks, and their events."""

from typing import Any, Protocol

from launcher.protocol.messages import Message, Order, Record, Role


class Start(Record, frozen=True):
    """Starts a new process for a task."""

    task: str
    role: Role
    seed: int
    saved_step: int
    attempt: int  # how often the task has been started before
    attributes: dict[str, Any] = {}  # that callbacks have set


class Tell(Record, frozen=True):
    """Passes an order, or new attributes of its environments, to a task's process."""

    task: str
    order: Order | dict[str, Any]


class Kill(Record, frozen=True):
    """Kills a task's process, if it has one."""

    task: str


Command = Start | Tell | Kill


class Ended(Record, frozen=True):
    """Reports that a task's process has exited, or that its host is lost."""

    cause: str
    is_host_lost: bool = False  # which costs the task no restart


class TaskEvent(Record, frozen=True):
    """Holds a message, and says which process of which task it is from."""

    task: str
    attempt: int  # tells this process's events from those of the task's earlier ones
    message: Message | Ended


class Hosts(Protocol):
    """Runs tasks for the supervisor, on one machine or on several."""

    def has(self, task: str) -> bool:
        """Returns whether the task's host is connected."""

    def send(self, command: Command) -> None:
        """Passes a command to the host of its task."""

    def receive(self, timeout: float) -> list[TaskEvent]:
        """Returns the new events, after waiting up to `timeout` seconds for the first."""
