"""What a transport offers: a queue of rollouts one way, and the newest weights the other."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from a3c.actors import zeromq, zeromq_exchange
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError


class Link(Protocol):
    """One thread's connection. It reconnects by itself, at the cost of what was on its way."""

    answered_at: float  # when the run last did, on the monotonic clock
    backlog: int  # rollouts that were waiting behind the last one received
    run_has_ended: bool  # as found by `newest_weights`

    def send(self, rollout: bytes, should_stop: Callable[[], bool]) -> None:
        """Waits for as long as the learners have no room."""

    def receive(self) -> bytes | None:
        """Waits for a moment at most."""

    def publish(self, weights: bytes) -> None: ...

    def newest_weights(self) -> bytes | None:
        """None if it has already given them, or there are none yet."""

    def tend(self) -> None:
        """Keeps an idle connection alive."""

    def close(self) -> None: ...


def connect(endpoint: Endpoint) -> Link:
    if endpoint.transport == "zeromq":
        return zeromq.ZeroMQLink(endpoint)
    return _rabbitmq().RabbitMQLink(endpoint)


def hosting(endpoint: Endpoint, max_message_bytes: int) -> AbstractContextManager[Endpoint]:
    """Opens the meeting place for a run, gives its whole address, and tells actors of the end."""
    if endpoint.transport == "zeromq":
        return zeromq_exchange.hosting(endpoint, max_message_bytes)
    return _rabbitmq().hosting(endpoint)


def _rabbitmq() -> Any:
    try:
        from a3c.actors import rabbitmq
    except ModuleNotFoundError:
        raise InputError("RabbitMQ needs pika: install a3c-lab's `rabbitmq` extra") from None
    return rabbitmq
