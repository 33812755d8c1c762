import numpy as np
import pytest

from envs.lookup import find_spec
from envs.vector.factory import make_vector_env


def play_one_game(**options):
    env = make_vector_env(find_spec("ALE/SpaceInvaders-v5"), options, 1)
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    rewards, terminations = [], 0
    while True:
        _, reward, terminated, _, info = env.step(rng.integers(6, size=1))
        rewards.append(reward[0])
        terminations += terminated[0]
        if "episode" in info:
            return info["episode"]["r"][0], rewards, terminations


def test_scores_are_true_and_for_whole_games_whatever_the_learner_is_shown():
    true_score, raw_rewards, endings = play_one_game(reward_clipping=False)
    score, clipped_rewards, lives = play_one_game(episodic_life=True)

    assert score == true_score == sum(raw_rewards) > sum(clipped_rewards)
    assert clipped_rewards == [min(reward, 1) for reward in raw_rewards]
    assert (endings, lives) == (1, 3)


def test_preprocessing_is_optional_and_a_time_limit_leaves_the_final_frames():
    options = {"img_height": 30, "img_width": 40, "stack_num": 2, "noop_max": 0}
    options |= {"max_episode_steps": 25}
    env = make_vector_env(find_spec("ALE/Pong-v5"), options, 1)
    env.reset(seed=0)
    info = {}
    while "episode" not in info:
        observations, _, terminated, truncated, info = env.step(np.zeros(1, int))
    assert info["episode"]["l"][0] <= 25
    assert (terminated[0], truncated[0]) == (False, True)
    assert observations.shape == info["final_obs"].shape == (1, 2, 30, 40)
    assert (observations != info["final_obs"]).any()


def test_cropping_keeps_those_rows_also_of_an_episodes_last_frames():
    seen = []
    for crop in ({}, {"crop_rows": [9, 51]}):
        env = make_vector_env(find_spec("ALE/Pong-v5"), {"max_episode_steps": 20} | crop, 1)
        frames, info = env.reset(seed=0)
        while "final_obs" not in info:
            frames, *_, info = env.step(np.zeros(1, int))
        assert frames in env.observation_space
        seen.append(np.stack([frames[0], info["final_obs"][0]]))
    np.testing.assert_array_equal(seen[0][:, :, 9:51], seen[1])
    with pytest.raises(ValueError, match="from 0 to 84"):
        make_vector_env(find_spec("ALE/Pong-v5"), {"crop_rows": [34, 194]}, 1)
