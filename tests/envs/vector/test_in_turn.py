"""Our step of a batch against Gymnasium's own."""

import gymnasium
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from envs.vector.contract import CheckedEnv
from envs.vector.in_turn import InTurnVectorEnv


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "CliffWalking-v1"])
def test_it_steps_as_gymnasium_does(name):
    makers = [lambda: CheckedEnv(gymnasium.make(name, max_episode_steps=15))] * 3
    ours, theirs = (
        batch(makers, autoreset_mode=AutoresetMode.SAME_STEP)
        for batch in (InTurnVectorEnv, SyncVectorEnv)
    )
    assert data_equivalence(ours.reset(seed=0), theirs.reset(seed=0), exact=True)
    ours.action_space.seed(0)
    for _ in range(50):
        actions = ours.action_space.sample()
        assert data_equivalence(ours.step(actions), theirs.step(actions), exact=True)
