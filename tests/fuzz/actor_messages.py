"""Fuzzes the messages between actors and learners: each is dropped, or can be trained on."""

import contextlib

import numpy as np
from gymnasium import spaces

from a3c.actions import ActionLayout
from a3c.actors import wire
from a3c.actors.steps import StepFormat, check_can_cut, cut, size_of
from a3c.rollout import Episode
from tests.fuzz.engine import fuzz

MAX_BYTES = 10**5
LENGTH = 3
FORMAT = StepFormat(
    spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=-1)]),
    ActionLayout(spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])),
    state_size=0,
    extras={},
)


def make_steps(count, width):
    """Returns sound steps of `FORMAT`, with every optional array."""
    shape = (count, width)
    flags = dict.fromkeys(("starts", "terminated", "truncated"), np.zeros(shape, bool))
    numbers = ("log_probs", "values", "next_values", "rewards", "returns")
    return {
        "observations.0": np.zeros((count + 1, width, 2), np.float32),
        "observations.1": np.zeros((count + 1, width), np.int32),
        "actions.0": np.ones(shape, np.int32),
        "actions.1": np.ones((*shape, 1), np.float32),
        "valid": np.ones(shape, bool),
        "masks": np.ones((*shape, 3), bool),
        **flags,
        **dict.fromkeys(numbers, np.ones(shape, np.float32)),
    }


def samples():
    experience = wire.Experience("a", 1, make_steps(2, 2), [Episode(1.0, 2, 0, {"food": 1.0}, {})])
    weights = {"kernel": np.ones((2, 1), np.float32)}
    return [
        wire.encode_experience(experience),
        wire.encode_experience(experience, compress=True),
        wire.encode_publication(wire.Publication(1, {"env": {"sizes": [1, 2.5]}}, weights)),
    ]


def receive(content, max_bytes=MAX_BYTES):
    """Returns the sequences that a learner would make of a message."""
    steps = FORMAT.checked(wire.decode_experience(content, max_bytes).steps)
    check_can_cut(steps, LENGTH, max_bytes)
    return list(cut({"returns": steps["rewards"]} | steps, LENGTH))


def check(content):
    with contextlib.suppress(wire.BadMessage):
        assert size_of(wire.decode_publication(content).weights) <= len(content)
    with contextlib.suppress(wire.BadMessage):
        if sequences := receive(content):
            rollout = FORMAT.to_rollout(sequences, version=0)
            assert rollout.rewards.shape == (LENGTH, len(sequences))
            assert np.isfinite(rollout.rewards).all() and np.isfinite(rollout.observations[0]).all()
            assert np.isin(rollout.observations[1], (-1, 0, 1)).all()
            assert np.isin(rollout.actions[0], (0, 1)).all()


if __name__ == "__main__":
    fuzz(check, samples(), package="a3c.actors")
