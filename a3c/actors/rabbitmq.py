"""Implements a link through a RabbitMQ broker, without plug-ins. See docs/wire-format.md."""

import contextlib
import logging
import os
import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any

import pika
from logbook import Logger
from pika import exceptions
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from a3c.config.endpoints import PASSWORD, USERNAME, Endpoint
from a3c.errors import InputError

log = Logger(__name__)
logging.getLogger("pika").propagate = False  # it logs a page for every attempt to connect

HEARTBEAT_SECS = 30
_QUEUE_LENGTH = 2
_EXCHANGE = "amq.direct"
_END = b""
_ACCESS_REFUSED, _PRECONDITION_FAILED = 403, 406
_POLL_SECS, _RETRY_SECS = 0.2, 0.5
_FULL_SECS = 0.005, 0.2  # the first pause before trying again, and the longest
_EXPIRY = {"x-expires": 600_000}
_LOGIN_ERRORS = (exceptions.ProbableAuthenticationError, exceptions.ProbableAccessDeniedError)
_CONNECTION_ERRORS = (exceptions.AMQPError, OSError, AMQPConnectorException)


class RabbitMQLink:
    """Implements `Link` with a bounded queue for rollouts, and a queue of weights per actor."""

    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.queue:
            raise InputError(f"{endpoint} names no queue: add ?queue=NAME, from the run's log")
        self.answered_at = time.monotonic()
        self.backlog = 0
        self.run_has_ended = False
        self._endpoint = endpoint
        self._rollouts, self._updates, self._newcomers = (
            f"{endpoint.queue}.{name}" for name in ("rollouts", "weights", "newcomers")
        )
        self._published: bytes | None = None
        self._unread: bytes | None = None
        self._counted_at = 0.0
        self._is_down = False
        # These last as long as one connection.
        self._connection: Any = None
        self._channel: Any = None
        self._own_queue: str | None = None
        self._is_answering = False

    def send(self, rollout: bytes, should_stop: Callable[[], bool]) -> None:
        pause = _FULL_SECS[0]
        while not self.run_has_ended:
            with self._reconnecting():
                # Checking first avoids a wasted upload, and keeps the queue from expiring.
                if self._declare_rollouts() < _QUEUE_LENGTH:
                    with contextlib.suppress(exceptions.NackError, exceptions.UnroutableError):
                        self._publish("", self._rollouts, rollout, mandatory=True)
                        return
                self._connection.sleep(pause)
                if pause == _FULL_SECS[1]:
                    self._look_for_weights()  # or for the end, after which there is never room
            if should_stop():
                return
            pause = min(2 * pause, _FULL_SECS[1])

    def receive(self) -> bytes | None:
        with self._reconnecting():
            self._open()
            if time.monotonic() - self._counted_at >= 1:
                self.backlog, self._counted_at = self._declare_rollouts(), time.monotonic()
            # Each call resumes the channel's one consumer.
            deliveries = self._channel.consume(self._rollouts, inactivity_timeout=_POLL_SECS)
            delivery, _, rollout = next(deliveries, (None, None, None))
            if delivery:
                self._channel.basic_ack(delivery.delivery_tag)
                return rollout
        return None

    def publish(self, weights: bytes) -> None:
        self._published = weights
        with self._reconnecting():
            self._open()
            self._publish(_EXCHANGE, self._updates, weights)

    def newest_weights(self) -> bytes | None:
        with self._reconnecting():
            self._look_for_weights()
        weights, self._unread = self._unread, None
        return weights

    def keep_alive(self) -> None:
        with self._reconnecting():
            self._open()
            if self._published and not self._is_answering:
                self._channel.basic_consume(self._newcomers, self._answer_newcomer, auto_ack=True)
                self._is_answering = True
            self._connection.process_data_events(0)

    def close(self) -> None:
        with contextlib.suppress(*_CONNECTION_ERRORS):
            if self._connection:
                self._connection.close()
        self._connection, self._own_queue = None, None
        self._is_answering = False

    def purge(self) -> None:
        """Discards the waiting rollouts. Unlike the other methods, it raises if it cannot."""
        self._open()
        self._channel.queue_purge(self._rollouts)

    def _publish(self, exchange: str, key: str, body: bytes, *, mandatory: bool = False) -> None:
        try:
            self._channel.basic_publish(exchange, key, body, mandatory=mandatory)
        except exceptions.ChannelClosedByBroker as error:
            if error.reply_code != _PRECONDITION_FAILED:
                raise
            raise InputError(f"raise RabbitMQ's max_message_size: {error.reply_text}") from None

    def _look_for_weights(self) -> None:
        self._open()
        self._own_queue = self._own_queue or self._subscribe()
        weights = self._channel.basic_get(self._own_queue, auto_ack=True)[2]
        self.run_has_ended |= weights == _END
        self._unread = weights or self._unread

    def _open(self) -> None:
        if self._connection:
            return
        endpoint = self._endpoint
        tls = None
        if endpoint.scheme == "amqps":
            tls = pika.SSLOptions(ssl.create_default_context(), endpoint.host)
        login = pika.PlainCredentials(*(os.environ.get(n, "guest") for n in (USERNAME, PASSWORD)))
        place = endpoint.host, endpoint.port, endpoint.vhost
        limits = {"heartbeat": HEARTBEAT_SECS, "blocked_connection_timeout": HEARTBEAT_SECS}
        try:
            self._connection = pika.BlockingConnection(
                pika.ConnectionParameters(*place, login, ssl_options=tls, **limits)
            )
        except _LOGIN_ERRORS as error:
            # pika keeps the broker's reply code only as text in these errors.
            if not any(code in str(error) for code in ("(403)", "(530)")):
                raise  # the broker died during the login
            raise InputError(
                f"{endpoint} refused the login: check {USERNAME}, {PASSWORD} and the vhost"
            ) from None
        self._channel = self._connection.channel()
        self._channel.confirm_delivery()
        self._channel.basic_qos(prefetch_count=1)
        self._declare(self._newcomers, {"x-max-length": 10_000} | _EXPIRY)
        self._declare_rollouts()

    def _declare_rollouts(self) -> int:
        """Returns the queue's length."""
        self._open()
        bounded = {"x-max-length": _QUEUE_LENGTH, "x-overflow": "reject-publish"}
        queue = self._declare(self._rollouts, bounded | _EXPIRY)
        if queue.consumer_count:  # a broker's answer alone says nothing of the run
            self.answered_at = time.monotonic()
        return queue.message_count

    def _declare(self, queue: str, arguments: dict[str, Any]) -> Any:
        return self._channel.queue_declare(queue, durable=True, arguments=arguments).method

    def _subscribe(self) -> str:
        """Returns a new queue that keeps only the newest weights, and asks for the current ones."""
        newest_only = {"x-max-length": 1}
        queue = self._channel.queue_declare("", exclusive=True, arguments=newest_only).method.queue
        self._channel.queue_bind(queue, _EXCHANGE, self._updates)
        self._channel.basic_publish("", self._newcomers, b"", pika.BasicProperties(reply_to=queue))
        return queue

    def _answer_newcomer(self, channel: Any, _: Any, properties: Any, __: bytes) -> None:
        if properties.reply_to:
            channel.basic_publish("", properties.reply_to, self._published)

    @contextlib.contextmanager
    def _reconnecting(self) -> Iterator[None]:
        """Suppresses a connection error, and closes the link so that its next use reconnects."""
        try:
            yield
        except _CONNECTION_ERRORS as error:
            if getattr(error, "reply_code", None) == _ACCESS_REFUSED:
                raise InputError(f"RabbitMQ at {self._endpoint}: {error.args[-1]}") from None
            if not self._is_down:
                log.warning("There is no connection to RabbitMQ at {}. Retrying", self._endpoint)
            self._is_down = True
            self.close()
            time.sleep(_RETRY_SECS)
        else:
            self._is_down = False


@contextlib.contextmanager
def hosting(endpoint: Endpoint) -> Iterator[Endpoint]:
    """Empties the run's queue on entry and on exit, and then tells actors of the end."""
    with contextlib.closing(RabbitMQLink(endpoint)) as link:
        try:
            link.purge()
        except _CONNECTION_ERRORS as error:
            reason = getattr(error, "verify_message", "is it running?")  # of a TLS certificate
            reason = getattr(error, "reply_text", None) or reason
            raise InputError(f"actors: cannot use RabbitMQ at {endpoint}: {reason}") from None
    try:
        yield endpoint
    finally:
        with contextlib.closing(link), contextlib.suppress(InputError, *_CONNECTION_ERRORS):
            link.purge()
            link.publish(_END)
