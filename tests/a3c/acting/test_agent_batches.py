import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import iterate

from a3c import Agent
from a3c.config.settings import PolicySettings
from a3c.errors import InputError
from a3c.networks.policy import build_policy
from tests.tiny_envs import Errand, Strict

VECTOR = spaces.Box(-1, 1, (3,))


def policy_for(observation_space, action_space, **settings):
    settings = PolicySettings(hidden_sizes=[8], **settings)
    return build_policy(observation_space, action_space, settings)


@pytest.fixture(scope="module")
def recurrent():
    return policy_for(VECTOR, spaces.Box(-1, 1, (2,)), core="gru", core_size=4)


@pytest.mark.slow
def test_each_row_acts_as_an_agent_of_its_own_would(recurrent):
    agent, singles = Agent(recurrent), [Agent(recurrent) for _ in range(3)]
    rng = np.random.default_rng(0)
    for _ in range(12):
        observations, starts = rng.uniform(-1, 1, (3, 3)), rng.random(3) < 0.3
        agent.act(observations[0])  # which has a state of its own
        actions = agent.act_batch(observations, starts=starts)
        for single, observation, start, action in zip(
            singles, observations, starts, actions, strict=True
        ):
            if start:
                single.reset()
            np.testing.assert_allclose(action, single.act(observation), atol=1e-7)


@pytest.mark.slow
def test_a_recurrent_agent_changes_its_batch_size_only_after_a_reset(recurrent):
    agent = Agent(recurrent)
    first = agent.act_batch(np.ones((2, 3)))
    assert not np.allclose(agent.act_batch(np.ones((2, 3))), first)
    with pytest.raises(InputError, match=r"call reset\(\)"):
        agent.act_batch(np.ones((5, 3)))
    agent.reset()
    np.testing.assert_allclose(agent.act_batch(np.ones((5, 3)))[:2], first, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Errand, Strict])
def test_it_plays_a_vector_environment_that_refuses_illegal_actions(kind):
    envs = gymnasium.vector.SyncVectorEnv([kind] * 4, autoreset_mode="SameStep")
    agent = Agent(policy_for(kind.observation_space, kind.action_space), seed=0)
    (observations, info), seen = envs.reset(seed=0), set()
    for _ in range(10):
        actions = agent.act_batch(observations, masks=info.get("action_mask"), greedy=False)
        seen |= set(map(repr, iterate(envs.action_space, actions)))
        observations, *_, info = envs.step(actions)
    assert len(seen) > 4


@pytest.mark.slow
def test_masks_may_be_an_array_or_a_list_and_mistakes_are_named():
    agent, two = Agent(policy_for(VECTOR, spaces.Discrete(3, start=5))), np.zeros((2, 3))
    assert agent.act_batch(np.zeros((3, 3)), masks=np.eye(3)).tolist() == [5, 6, 7]
    assert agent.act_batch(two, masks=[[0, 0, 1], [0, 1, 0]]).tolist() == [7, 6]
    rows = tuple(np.eye(3)[[1, 2, 0]])
    assert agent.act_batch(np.zeros((3, 3)), masks=rows).tolist() == [6, 7, 5]
    for observations, options, words in [
        (np.zeros(3), {}, r"does not fit a batch of .* \(3,\)"),
        (np.zeros((0, 3)), {}, "does not fit a batch"),
        (0, {}, "does not fit a batch"),
        (two * np.nan, {}, "not finite"),
        (two, {"starts": [True]}, "needs 2 flags"),
        (two, {"masks": np.eye(3)}, "should have 2 rows"),
        (two, {"masks": True}, "should have 2 rows"),
        (two, {"masks": np.eye(2)}, "row 0 has shape"),
        (two, {"masks": [[1, 0, 0], [0, 0, 0]]}, "row 1 allows no action"),
    ]:
        with pytest.raises(InputError, match=words):
            agent.act_batch(observations, **options)


def test_frames_that_were_scaled_to_one_are_not_rounded_to_black():
    agent = Agent(policy_for(spaces.Box(0, 255, (3,), np.uint8), spaces.Discrete(2)))
    with pytest.raises(InputError, match="uint8 cannot hold its numbers"):
        agent.act(np.full(3, 0.5))
