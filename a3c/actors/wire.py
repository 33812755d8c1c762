"""Encodes rollouts and weights as msgpack with raw arrays, as docs/wire-format.md describes."""

import functools
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from a3c.acting.info_metrics import INFO_PREFIX, from_info
from a3c.config.schedules import Counters
from a3c.rollout import Episode

FORMAT = 1
_LARGEST_SCORE = 1e100  # so that sums of scores stay finite

Arrays = dict[str, np.ndarray]
Fault = Literal["malformed", "oversized", "non_finite"]


class BadMessage(ValueError):
    """Says why a message is dropped. `fault` names the metric that counts it."""

    def __init__(self, problem: str, fault: Fault = "malformed") -> None:
        super().__init__(problem)
        self.fault = fault


@dataclass(frozen=True)
class Experience:
    """Holds the steps that an actor sends, and the version of the weights that played them."""

    actor: str
    version: int
    steps: Arrays  # [T, B, ...], as `steps.StepFormat` names them
    episodes: list[Episode] = field(default_factory=list)


@dataclass(frozen=True)
class Publication:
    """Holds the weights that the chief sends to actors."""

    version: int
    setup: dict[str, Any]  # what an actor needs to know of the run
    weights: Arrays
    counters: Counters = field(default_factory=Counters)
    scheduled: dict[str, float] = field(default_factory=dict)  # the schedules' current values


_Name = Annotated[str, Meta(max_length=200)]
_Integer = Annotated[int, Meta(ge=-1, le=2**63 - 1)]


class _Array(Struct, omit_defaults=True):
    dtype: Literal["bool", "uint8", "int32", "float32"]
    shape: Annotated[tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...], Meta(max_length=8)]
    data: bytes
    zlib: bool = False


class _Episode(Struct, omit_defaults=True):
    score: float
    length: _Integer
    parts: Annotated[dict[_Name, float], Meta(max_length=100)] = {}
    won: bool | None = None
    info: Annotated[dict[_Name, float], Meta(max_length=100)] = {}


class _Header(Struct):
    format: float


class _Experience(_Header):
    actor: _Name
    version: _Integer
    steps: Annotated[dict[_Name, _Array], Meta(max_length=2**16)]
    episodes: Annotated[list[_Episode], Meta(max_length=2**17)] = []


class _Publication(_Header):
    version: _Integer
    setup: dict[str, Any]
    weights: Annotated[dict[str, _Array], Meta(max_length=2**16)]
    global_step: _Integer = 0
    training_secs: float = 0.0
    scheduled: Annotated[dict[_Name, float], Meta(max_length=100)] = {}


_Message = TypeVar("_Message", bound=_Header)
_encode = functools.partial(msgspec.msgpack.encode, enc_hook=lambda scalar: scalar.item())


def encode_experience(experience: Experience, *, compress: bool = False) -> bytes:
    """Encodes a rollout, with zlib on each array if `compress` is set."""
    episodes = [
        _Episode(e.score, e.length, dict(e.parts), _won(e), from_info(e.metrics))
        for e in experience.episodes
    ]
    steps = {name: _pack(array, compress) for name, array in experience.steps.items()}
    return _encode(_Experience(FORMAT, experience.actor, experience.version, steps, episodes))


def decode_experience(content: bytes, max_bytes: int) -> Experience:
    """Decodes a rollout, or raises `BadMessage`. The limit holds after decompression too."""
    if len(content) > max_bytes:
        raise _too_large(max_bytes)
    message = _decode(content, _Experience)
    scores = (x for e in message.episodes for x in (e.score, *e.parts.values(), *e.info.values()))
    if not all(abs(score) <= _LARGEST_SCORE for score in scores):
        raise BadMessage("an episode's score is too large, or not finite", "non_finite")
    episodes = [Episode(e.score, e.length, 0, e.parts, _metrics(e)) for e in message.episodes]
    return Experience(message.actor, message.version, _unpack(message.steps, max_bytes), episodes)


def encode_publication(publication: Publication) -> bytes:
    """Encodes weights without compression, from which they gain next to nothing."""
    weights = {name: _pack(array, compress=False) for name, array in publication.weights.items()}
    counters = publication.counters
    progress = counters.global_step, counters.training_secs, publication.scheduled
    return _encode(_Publication(FORMAT, publication.version, publication.setup, weights, *progress))


def decode_publication(content: bytes) -> Publication:
    """Decodes weights, or raises `BadMessage`."""
    message = _decode(content, _Publication)
    weights = _unpack(message.weights, len(content))
    counters = Counters(message.global_step, max(0, message.version), message.training_secs)
    return Publication(message.version, message.setup, weights, counters, message.scheduled)


def _decode(content: bytes, kind: type[_Message]) -> _Message:
    try:
        if msgspec.msgpack.decode(content, type=_Header).format == FORMAT:
            return msgspec.msgpack.decode(content, type=kind)
    except msgspec.ValidationError as error:
        problem = str(error)[-200:]  # it may quote a value of any length
        raise BadMessage(f"it does not follow the wire format: {problem}") from None
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
        raise BadMessage("it is not msgpack") from None
    raise BadMessage(f"it is not in format {FORMAT}. Is it from another release?")


def _pack(array: np.ndarray, compress: bool) -> _Array:
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    dtype: Any = array.dtype.name
    return _Array(dtype, array.shape, zlib.compress(data, level=1) if compress else data, compress)


def _unpack(packed: Mapping[str, _Array], max_bytes: int) -> Arrays:
    arrays, bytes_left = {}, max_bytes
    for name, part in packed.items():
        dtype, data = np.dtype(part.dtype).newbyteorder("<"), part.data
        size = math.prod(part.shape) * dtype.itemsize
        if (bytes_left := bytes_left - size) < 0:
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


def _won(episode: Episode) -> bool | None:
    return bool(episode.metrics["win_rate"]) if "win_rate" in episode.metrics else None


def _metrics(episode: _Episode) -> dict[str, float]:
    metrics = {INFO_PREFIX + key: value for key, value in episode.info.items()}
    return metrics if episode.won is None else metrics | {"win_rate": float(episode.won)}


def _too_large(max_bytes: int) -> BadMessage:
    return BadMessage(f"it is over {max_bytes / 1e6:g} MB (actors.max_message_mb)", "oversized")
