"""What the first rollouts hold, after the play that a new run calibrates its network on."""

import numpy as np
import pytest

from a3c import A3C
from tests.runs import train

pytestmark = pytest.mark.slow


class Watched(A3C):
    rollouts = []

    def learn(self, rollout, update):
        self.rollouts.append(rollout)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_first_episodes_that_are_learned_from_are_whole(compiled):
    Watched.rollouts.clear()
    train(
        {"id": "CartPole-v1", "compiled": compiled},
        policy={"normalize_observations": True},
        trainer={"algorithm": Watched, "compile": "auto", "rollout_length": 150},
        cluster={"num_envs": 4},
        run={"max_env_steps": 600},
    )
    first = Watched.rollouts[0]
    assert first.starts[0].all() and np.abs(first.observations[0]).max() <= 0.05
    scores = {episode.env_index: episode.score for episode in reversed(first.episodes)}
    assert scores == dict(enumerate(first.ended.argmax(axis=0) + 1))
