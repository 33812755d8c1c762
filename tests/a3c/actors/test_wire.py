"""Checks the codec against plain msgpack, used as docs/wire-format.md describes."""

import math
import tracemalloc
import zlib

import msgpack
import numpy as np
import pytest

from a3c.actors import wire
from a3c.config.schedules import Counters

ARRAYS = {
    "rewards": np.float32([[1.5, -2]]),
    "starts": np.array([[True, False]]),
    "actions.0": np.int32([[3, -4]]),
    "observations.0": np.uint8([[[7], [255]]]),
}
EPISODE = {"score": 2.5, "length": 9, "parts": {"food": 1.0}, "won": True}
LIMIT = 10**7


def plain(arrays, compress=False):
    def pack(array):
        fields = {"dtype": array.dtype.name, "shape": list(array.shape), "data": array.tobytes()}
        if compress:
            return fields | {"data": zlib.compress(fields["data"], level=1), "zlib": True}
        return fields

    return {name: pack(array) for name, array in arrays.items()}


def rollout(**fields):
    return {"format": 1, "actor": "é", "version": -1, "steps": plain(ARRAYS)} | fields


@pytest.mark.parametrize("compress", [False, True])
def test_a_rollout_passes_both_ways(compress):
    message = rollout(steps=plain(ARRAYS, compress), episodes=[EPISODE])
    experience = wire.decode_experience(msgpack.packb(message | {"unknown": [{}]}), LIMIT)
    np.testing.assert_equal(experience.steps, ARRAYS)
    assert msgpack.unpackb(wire.encode_experience(experience, compress=compress)) == message


def test_weights_pass_both_ways():
    setup = {"env": {"id": "x", "kwargs": {"limit": math.inf, "sizes": [1, None]}}}
    message = {"format": 1, "version": 5, "setup": setup, "weights": plain(ARRAYS)}
    publication = wire.decode_publication(msgpack.packb(message))
    np.testing.assert_equal(
        vars(publication), vars(wire.Publication(5, setup, ARRAYS, Counters(0, 5)))
    )
    message |= {"global_step": 80, "training_secs": 1.5, "scheduled": {"epsilon": 0.25}}
    publication = wire.decode_publication(msgpack.packb(message))
    assert (publication.counters, publication.scheduled) == (
        Counters(80, 5, 1.5),
        {"epsilon": 0.25},
    )
    assert msgpack.unpackb(wire.encode_publication(publication)) == message


def test_an_episode_needs_only_a_score_and_a_length():
    content = msgpack.packb(rollout(episodes=[{"score": 3, "length": 4}]))
    [episode] = wire.decode_experience(content, LIMIT).episodes
    assert (episode.score, episode.length, episode.parts) == (3.0, 4, {})


@pytest.mark.parametrize(
    ("fields", "fault", "words"),
    [
        ({"format": 2, "steps": []}, "malformed", "another release"),
        ({"actor": "a" * 201}, "malformed", "actor"),
        ({"version": -2}, "malformed", "version"),
        ({"episodes": [EPISODE | {"score": math.nan}]}, "non_finite", "score"),
        ({"episodes": [EPISODE | {"parts": {"food": -1e101}}]}, "non_finite", "score"),
    ],
)
def test_a_bad_field_is_named(fields, fault, words):
    with pytest.raises(wire.BadMessage, match=words) as caught:
        wire.decode_experience(msgpack.packb(rollout(**fields)), LIMIT)
    assert caught.value.fault == fault


@pytest.mark.parametrize("key", ["format", "steps", "episodes"])
def test_8_mb_of_empty_lists_are_refused_without_being_built(key):
    million = b"\xdd" + (10**6).to_bytes(4) + b"\x90" * 10**6
    content = msgpack.packb(rollout(**{key: "?"})).replace(b"\xa1?", b"\x98" + million * 8)
    tracemalloc.start()
    try:
        with pytest.raises(wire.BadMessage, match=key):
            wire.decode_experience(content, LIMIT)
        assert tracemalloc.get_traced_memory()[1] < 10**6  # the lists would take 500 MB
    finally:
        tracemalloc.stop()
