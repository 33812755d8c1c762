"""Defines what a transport offers: a queue of rollouts one way, the newest weights the other."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

from a3c.actors import zeromq, zeromq_exchange
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError


class Link(Protocol):
    """Connects one thread to a run. It reconnects by itself, and loses what was in transit."""

    answered_at: float  # when the run last answered, on the monotonic clock
    backlog: int  # rollouts that were waiting behind the last one received
    run_has_ended: bool  # as found by `newest_weights`

    def send(self, rollout: bytes, should_stop: Callable[[], bool]) -> None:
        """Sends a rollout, and waits for as long as the learners have no room for it."""

    def receive(self) -> bytes | None:
        """Returns the next rollout, or None if none comes within a fraction of a second."""

    def publish(self, weights: bytes) -> None:
        """Makes `weights` the newest that actors can fetch."""

    def newest_weights(self) -> bytes | None:
        """Returns the newest weights, or None if it has already returned them or there are none."""

    def keep_alive(self) -> None:
        """Keeps an idle connection alive."""

    def close(self) -> None:
        """Closes the connection."""


def connect(endpoint: Endpoint) -> Link:
    """Returns a link over the endpoint's transport."""
    if endpoint.transport == "zeromq":
        return zeromq.ZeroMQLink(endpoint)
    return _rabbitmq().RabbitMQLink(endpoint)


def hosting(endpoint: Endpoint, max_message_bytes: int) -> AbstractContextManager[Endpoint]:
    """Opens a run's endpoint and yields its full address. On exit, tells actors of the end."""
    if endpoint.transport == "zeromq":
        return zeromq_exchange.hosting(endpoint, max_message_bytes)
    return _rabbitmq().hosting(endpoint)


def _rabbitmq() -> Any:
    try:
        from a3c.actors import rabbitmq
    except ModuleNotFoundError:
        raise InputError("RabbitMQ needs pika: install a3c-lab's `rabbitmq` extra") from None
    return rabbitmq
