"""The `actors` section of a config. Imports without TensorFlow."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from a3c.config.endpoints import Endpoint, Transport
from a3c.config.schema import AbsolutePath, Count, NonNegativeInteger, Number, Section


def _check_ratio(value: Any) -> Any:
    if value not in (None, "unlimited") and not (
        type(value) in (int, float) and 1e-6 <= value <= 1e6
    ):
        raise ValueError("should be a number above 0, or unlimited")
    return value


class ActorSettings(Section):
    count: NonNegativeInteger = 2
    """Started by the launcher on the chief's host. Others may join."""
    transport: Transport = "zeromq"
    """Or `rabbitmq`, which an `amqp` address implies."""
    address: str | None = None
    """On loopback, if `null`. See [transports](actors.md#transports)."""
    keys: AbsolutePath | None = None
    """A directory made by the `keys` command, relative to the config file."""

    rollouts: Literal["fixed", "episodes"] = "fixed"
    """Or whole `episodes`."""
    compress: bool = False
    """With zlib. It pays for images on a network."""
    max_message_mb: Annotated[Number, Field(gt=0, le=1000)] = 100
    """A larger message is dropped. If the config itself makes rollouts that large, that is an
    error."""

    batch_size: Count = 1
    """Rollouts in a batch."""
    capacity: Count | None = None
    """Rollouts in each learner's pool. `null`: one batch."""
    sampling: Literal["fifo", "uniform"] = "fifo"
    """Or `uniform`."""
    updates_per_rollout: Annotated[Any, AfterValidator(_check_ratio)] = None
    """Batches trained on for each rollout received: any positive number, or `unlimited`. `null`: 1
    ÷ `batch_size`."""
    max_age: NonNegativeInteger | None = None
    """Drop rollouts whose weights are more than this many updates old."""

    @property
    def max_message_bytes(self) -> int:
        return round(self.max_message_mb * 1e6)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _address_tells_transport(cls, value: object) -> object:
        if isinstance(value, dict) and str(value.get("address")).startswith("amqp"):
            return {"transport": "rabbitmq"} | value
        return value

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        """All here, since an error in a field would quote it, and with it any password."""
        if self.address and Endpoint.parse(self.address, self.keys).transport != self.transport:
            raise ValueError(f"the address is not one of {self.transport}'s")
        if self.transport != "zeromq":
            self.refuse_changes("keys", unless="transport is zeromq")
        if self.capacity and self.capacity < self.batch_size:
            raise ValueError(f"a capacity of {self.capacity} cannot hold a batch")
        return self
