"""Defines the `actors` section of a config. It imports without TensorFlow."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from a3c.config.endpoints import Endpoint, Transport
from a3c.config.limits import Actors, Repeats
from a3c.config.schema import AbsolutePath, Needs, NonNegativeInteger, Number, Section

_IS_DIRECT = Needs("transport is zeromq", lambda c: c.actors.transport == "zeromq")
_HAS_POOL = Needs("the algorithm has no replay buffer of its own", lambda c: not c.trainer.REPLAYS)


def _check_ratio(value: Any) -> Any:
    is_in_range = type(value) in (int, float) and 1e-6 <= value <= 1e6
    if not is_in_range and value not in (None, "unlimited"):
        raise ValueError("should be a number above 0, or unlimited")
    return value


class ActorSettings(Section):
    """Sets how remote actors send rollouts, and how learners pool them."""

    count: Actors = 2
    """Actors that the launcher starts. Others may [join](actors.md#joining)."""
    transport: Transport = "zeromq"
    """Directly, or through a broker. An `amqp` address implies `rabbitmq`."""
    address: str | None = None
    """[Where actors connect](actors.md#transports); `null` is a private Unix socket, or this
    machine's broker."""
    keys: Annotated[AbsolutePath | None, _IS_DIRECT] = None
    """Folder made by the `keys` command, for encryption. Required beyond loopback."""

    rollouts: Literal["fixed", "episodes"] = "fixed"
    """Send `trainer.rollout_length` steps, or whole episodes."""
    compress: bool = False
    """Compress rollouts with zlib, as suits images on a network."""
    max_message_mb: Annotated[Number, Field(gt=0, le=1000)] = 100
    """Size over which an actor's message is dropped."""

    batch_size: Repeats = 1
    """Rollouts in a batch."""
    capacity: Repeats | None = None
    """Rollouts in each learner's pool; `null` is one batch."""
    sampling: Annotated[Literal["fifo", "uniform"], _HAS_POOL] = "fifo"
    """Take unused rollouts in order, or any at random."""
    updates_per_rollout: Annotated[Any, AfterValidator(_check_ratio), _HAS_POOL] = None
    """Batches for each rollout received, or `unlimited`; `null` trains on each rollout once."""
    max_age: NonNegativeInteger | None = None
    """Updates after which a rollout is dropped as stale."""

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
