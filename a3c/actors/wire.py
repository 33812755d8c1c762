"""The two messages, as msgpack with raw arrays. docs/wire-format.md describes them."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

import msgpack
import numpy as np
import pydantic
from pydantic import Field

from a3c.rollout import Episode

FORMAT = 1

Arrays = dict[str, np.ndarray]
Fault = Literal["malformed", "oversized", "non_finite"]


class BadMessage(ValueError):
    def __init__(self, problem: str, fault: Fault = "malformed") -> None:
        super().__init__(problem)
        self.fault = fault


@dataclass(frozen=True)
class Experience:
    actor: str
    version: int
    steps: Arrays  # [T, B, ...], as `steps.StepFormat` names them
    episodes: list[Episode] = field(default_factory=list)


@dataclass(frozen=True)
class Publication:
    version: int
    setup: dict[str, Any]  # what an actor needs to know of the run
    weights: Arrays


class _Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, allow_inf_nan=False)


_Name = Annotated[str, Field(max_length=200)]
_Integer = Annotated[int, Field(ge=-1, lt=2**63)]


class _Array(_Part):
    dtype: Literal["bool", "uint8", "int32", "float32"]
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=8)]
    data: bytes
    zlib: bool = False


class _Episode(_Part):
    score: Annotated[float, Field(ge=-1e100, le=1e100)]  # so that sums of them stay finite
    length: _Integer
    parts: Annotated[
        dict[_Name, Annotated[float, Field(ge=-1e100, le=1e100)]], Field(max_length=100)
    ] = {}
    won: bool | None = None


class _Experience(_Part):
    actor: _Name
    version: _Integer
    steps: dict[_Name, _Array]
    episodes: list[_Episode] = []


class _Publication(_Part):
    version: _Integer
    setup: dict[str, Any]
    weights: dict[str, _Array]


_Message = TypeVar("_Message", bound=_Part)


def encode_experience(experience: Experience, *, compress: bool = False) -> bytes:
    episodes = [
        {"score": e.score, "length": e.length, "parts": dict(e.parts), "won": e.won}
        for e in experience.episodes
    ]
    steps = _pack(experience.steps, compress)
    return _encode(
        actor=experience.actor, version=experience.version, steps=steps, episodes=episodes
    )


def decode_experience(content: bytes, max_bytes: int) -> Experience:
    """Raises only `BadMessage`. The limit holds after decompression too."""
    if len(content) > max_bytes:
        raise _too_large(max_bytes)
    message = _decode(content, _Experience)
    episodes = [Episode(e.score, e.length, 0, e.parts, e.won) for e in message.episodes]
    return Experience(message.actor, message.version, _unpack(message.steps, max_bytes), episodes)


def encode_publication(publication: Publication) -> bytes:
    weights = _pack(publication.weights, compress=False)  # they are as good as noise
    return _encode(version=publication.version, setup=publication.setup, weights=weights)


def decode_publication(content: bytes) -> Publication:
    message = _decode(content, _Publication)
    return Publication(message.version, message.setup, _unpack(message.weights, len(content)))


def _encode(**fields: Any) -> bytes:
    return msgpack.packb({"format": FORMAT, **fields})


def _decode(content: bytes, kind: type[_Message]) -> _Message:
    try:
        data = msgpack.unpackb(content, max_array_len=2**20, max_map_len=2**16, max_ext_len=0)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException):
        raise BadMessage("it is not msgpack") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise BadMessage(f"it is not in format {FORMAT}. Is it from another release?")
    try:
        return kind.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault: Fault = "non_finite" if first["type"] == "finite_number" else "malformed"
        place = ".".join(map(str, first["loc"]))
        raise BadMessage(f"{place[:100]!r}: {first['msg'].lower()}", fault) from None


def _pack(arrays: Mapping[str, np.ndarray], compress: bool) -> dict[str, Any]:
    packed: dict[str, Any] = {}
    for name, array in arrays.items():
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        packed[name] = {"dtype": array.dtype.name, "shape": array.shape, "data": data}
        if compress:
            packed[name] |= {"data": zlib.compress(data, level=1), "zlib": True}
    return packed


def _unpack(packed: Mapping[str, _Array], max_bytes: int) -> Arrays:
    arrays, room = {}, max_bytes
    for name, part in packed.items():
        dtype, data = np.dtype(part.dtype).newbyteorder("<"), part.data
        size = math.prod(part.shape) * dtype.itemsize
        if (room := room - size) < 0:
            raise _too_large(max_bytes)
        try:
            if part.zlib:
                data = zlib.decompressobj().decompress(data, max_length=size + 1)
            array = np.frombuffer(data, dtype).reshape(part.shape)
        except (zlib.error, ValueError):
            raise BadMessage(f"the data of {name!r} does not fill its shape") from None
        if dtype.kind == "f" and not np.isfinite(array).all():
            raise BadMessage(f"{name!r} is not finite", "non_finite")
        arrays[name] = array.view(np.uint8) != 0 if dtype.kind == "b" else array
    return arrays


def _too_large(max_bytes: int) -> BadMessage:
    return BadMessage(f"it is over {max_bytes / 1e6:g} MB (actors.max_message_mb)", "oversized")
