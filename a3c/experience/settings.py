"""The `actors` section of a config. Imports without TensorFlow."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field

from a3c.experience.endpoints import Endpoint, Transport
from a3c.schema import AbsolutePath, Count, NonNegativeInteger, Number, Section


def _check_ratio(value: Any) -> Any:
    if value not in (None, "unlimited") and not (
        type(value) in (int, float) and 1e-6 <= value <= 1e6
    ):
        raise ValueError("should be a number above 0, or unlimited")
    return value


class ActorSettings(Section):
    count: NonNegativeInteger = 2
    transport: Transport = "zeromq"
    address: str | None = None
    keys: AbsolutePath | None = None

    rollouts: Literal["fixed", "episodes"] = "fixed"
    compress: bool = False
    max_message_mb: Annotated[Number, Field(gt=0, le=1000)] = 100

    batch_size: Count = 1
    capacity: Count | None = None
    sampling: Literal["fifo", "uniform"] = "fifo"
    updates_per_rollout: Annotated[Any, AfterValidator(_check_ratio)] = None
    max_age: NonNegativeInteger | None = None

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
