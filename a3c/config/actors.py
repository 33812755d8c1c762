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
    """The launcher starts this many actors on the chief's host. Others may join."""
    transport: Transport = "zeromq"
    """Rollouts travel by `zeromq` or by `rabbitmq`, which an `amqp` address implies."""
    address: str | None = None
    """Actors connect to this address, or to one on loopback if it is `null`. See
    [transports](actors.md#transports)."""
    keys: AbsolutePath | None = None
    """ZeroMQ's keys are read from this directory, which the `keys` command makes. It is relative to
    the config file."""

    rollouts: Literal["fixed", "episodes"] = "fixed"
    """Actors send rollouts of a `fixed` length, or whole `episodes`."""
    compress: bool = False
    """Actors compress rollouts with zlib, which pays for images on a network."""
    max_message_mb: Annotated[Number, Field(gt=0, le=1000)] = 100
    """A larger message is dropped. If the config itself makes rollouts that large, that is an
    error."""

    batch_size: Repeats = 1
    """Each batch holds this many rollouts."""
    capacity: Repeats | None = None
    """Each learner's pool holds this many rollouts, or one batch if it is `null`."""
    sampling: Literal["fifo", "uniform"] = "fifo"
    """The pool is read in `fifo` order, or by `uniform` sampling."""
    updates_per_rollout: Annotated[Any, AfterValidator(_check_ratio)] = None
    """A learner trains on this many batches for each rollout received: any positive number, or
    `unlimited`. `null` means 1 ÷ `batch_size`."""
    max_age: NonNegativeInteger | None = None
    """Rollouts are dropped if their weights are more than this many updates old."""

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
