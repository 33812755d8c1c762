"""Defines the `actors` section of a config. It imports without TensorFlow."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from a3c.config.endpoints import Endpoint, Transport
from a3c.config.limits import Actors, Repeats
from a3c.config.schema import AbsolutePath, NonNegativeInteger, Number, Section


def _check_ratio(value: Any) -> Any:
    is_in_range = type(value) in (int, float) and 1e-6 <= value <= 1e6
    if not is_in_range and value not in (None, "unlimited"):
        raise ValueError("should be a number above 0, or unlimited")
    return value


class ActorSettings(Section):
    """Sets how remote actors send rollouts, and how learners pool them."""

    count: Actors = 2
    """The launcher starts this many actors on the host of the chief (worker 0), and others may
    [join](actors.md#joining) at any time. With `0`, the run has only the actors that join."""
    transport: Transport = "zeromq"
    """With `zeromq`, actors send their rollouts straight to the launcher, and with `rabbitmq` they
    send them through a broker. An `amqp` address implies `rabbitmq`."""
    address: str | None = None
    """Actors connect to this address, such as `tcp://HOST:PORT` or `amqp://HOST` (see
    [transports](actors.md#transports)). `null` uses a Unix socket that only you can open, or with
    RabbitMQ, the broker on this machine."""
    keys: AbsolutePath | None = None
    """ZeroMQ encrypts and authenticates its connections with the keys in this directory, which the
    `keys` command makes and which is relative to the config file. `null` uses no keys, which is
    allowed only with a loopback address."""

    rollouts: Literal["fixed", "episodes"] = "fixed"
    """With `fixed`, actors send rollouts of `trainer.rollout_length` steps. With `episodes`, they
    send whole episodes, which the learner cuts into sequences."""
    compress: bool = False
    """If `true`, actors compress their rollouts with zlib. That is worth the time when images are
    sent over a network."""
    max_message_mb: Annotated[Number, Field(gt=0, le=1000)] = 100
    """A message from an actor is dropped if it is larger than this many megabytes. It is an error
    if the config itself makes rollouts that large."""

    batch_size: Repeats = 1
    """Each batch that a learner takes from its pool holds this many rollouts."""
    capacity: Repeats | None = None
    """Each learner's pool holds this many rollouts, which must be at least `batch_size`. With
    `null`, it holds exactly one batch."""
    sampling: Literal["fifo", "uniform"] = "fifo"
    """With `fifo`, a batch takes the pool's unused rollouts in the order in which they arrived.
    With `uniform`, it is drawn at random from the whole pool."""
    updates_per_rollout: Annotated[Any, AfterValidator(_check_ratio)] = None
    """A learner trains on this many batches (any positive number) for each rollout that it
    receives, or with `unlimited`, never waits for new rollouts. `null` means 1 ÷ `batch_size`,
    which trains on each rollout once."""
    max_age: NonNegativeInteger | None = None
    """A rollout is dropped if the weights that played it are more than this many updates old.
    `null` sets no limit on age."""

    @property
    def max_message_bytes(self) -> int:
        """Returns `max_message_mb` in bytes."""
        return round(self.max_message_mb * 1e6)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _infer_transport(cls, value: object) -> object:
        if isinstance(value, dict) and str(value.get("address")).startswith("amqp"):
            return {"transport": "rabbitmq"} | value
        return value

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        """Checks the address here, since a field's error would quote it, with any password."""
        if self.address and Endpoint.parse(self.address, self.keys).transport != self.transport:
            raise ValueError(f"the address is not one of {self.transport}'s")
        if self.capacity and self.capacity < self.batch_size:
            raise ValueError(f"a capacity of {self.capacity} cannot hold a batch")
        return self
