import functools

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector import SyncVectorEnv

from a3c.acting.evaluation import play_episodes
from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from a3c.rollout import RolloutContext
from envs.lookup import find_spec
from envs.vector.factory import make_vector_env
from envs.vector.scores import EpisodeScores
from tests.tiny_envs import Counter, OneLegalAction, resetting_late


def make_runner(env_class, *, length, core="none", compilation="graph", **options):
    env = make_vector_env(find_spec(env_class), {}, 2)
    settings = PolicySettings(core=core, core_size=4, hidden_sizes=[4])
    policy = build_policy(env.single_observation_space, env.single_action_space, settings)
    selector = ActionSelector(policy, seed=0, compilation=compilation)
    return Runner(env, selector, length=length, context=RolloutContext(0, **options)), policy


def values_along_an_episode(policy, length):
    ages = np.arange(length, dtype="float32").reshape(-1, 1, 1)
    output = policy(ages, policy.initial_state(1), np.zeros((length, 1), bool))
    return output.values.numpy()[:, 0]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("truncates", [False, True])
def test_each_step_is_followed_by_the_value_of_its_true_successor(truncates, late):
    env_class = functools.partial(Counter, length=3, truncates=truncates)
    runner, policy = make_runner(
        resetting_late(env_class) if late else env_class, length=5, core="lstm"
    )
    value_at = values_along_an_episode(policy, 4)
    successor = [value_at[1], value_at[2], value_at[3] if truncates else 0]

    for _ in range(3):  # episodes end inside a rollout, and on its last step
        rollout = runner.next_rollout(version=0)
        ages = rollout.observations[..., 0][rollout.valid].astype(int)
        assert rollout.values[rollout.valid] == pytest.approx(value_at[ages], abs=1e-6)
        assert rollout.next_values[rollout.valid] == pytest.approx(
            np.take(successor, ages), abs=1e-6
        )
        assert (rollout.starts[rollout.valid] == (ages == 0)).all()


def test_the_step_that_only_resets_is_not_counted():
    runner, _ = make_runner(resetting_late(Counter), length=8)
    rollout = runner.next_rollout(version=0)
    assert rollout.valid[:, 0].tolist() == [True, True, True, False] * 2
    assert rollout.num_steps == 12
    assert [(episode.score, episode.length) for episode in rollout.episodes] == [(3, 3)] * 4


@pytest.mark.parametrize(("core", "compilation"), [("lstm", "xla"), ("gru", "graph")])
def test_training_sees_what_acting_saw(core, compilation):
    runner, policy = make_runner(Counter, length=5, core=core, compilation=compilation)
    runner.next_rollout(version=0)
    rollout = runner.next_rollout(version=0)
    assert rollout.initial_state.any()

    output = policy(rollout.observations, rollout.initial_state, rollout.starts)
    log_probs = policy.distribution(output.logits, None).log_prob(tf.constant(rollout.actions))
    assert output.values.numpy() == pytest.approx(rollout.values, abs=1e-5)
    assert log_probs.numpy() == pytest.approx(rollout.log_probs, abs=1e-5)


def test_only_legal_actions_are_taken():
    runner, _ = make_runner(OneLegalAction, length=50)
    rollout = runner.next_rollout(version=0)
    assert (rollout.actions == rollout.masks.argmax(axis=-1)).all()
    assert rollout.log_probs == pytest.approx(0)


def test_a_stop_does_not_wait_for_the_end_of_the_rollout():
    answers = iter([False, False, True])
    runner, _ = make_runner(Counter, length=1000, should_stop=lambda: next(answers))
    assert runner.next_rollout(version=0) is None


def test_evaluation_does_not_favour_short_episodes():
    env = EpisodeScores(SyncVectorEnv([lambda: Counter(length=1), lambda: Counter(length=50)]))
    policy = build_policy(env.single_observation_space, env.single_action_space, PolicySettings())
    episodes = play_episodes(ActionSelector(policy, seed=0), env, 4, RolloutContext(0))
    assert sorted(episode.score for episode in episodes) == [1, 1, 50, 50]


def test_masks_may_begin_with_the_first_step():
    class NoInfoAtReset(OneLegalAction):
        def reset(self, **arguments):
            return super().reset(**arguments)[0]

        def step(self, action):
            observation, info = self._deal()
            return observation, 0.0, False, info

    rollout = make_runner(NoInfoAtReset, length=20)[0].next_rollout(version=0)
    assert rollout.masks[0].all()
    assert (rollout.actions[1:] == rollout.masks[1:].argmax(axis=-1)).all()


class Hourglass(Counter):
    """Allows action 0 at even ages and action 1 at odd ones, and is cut off at age 3."""

    def __init__(self):
        super().__init__(length=3, truncates=True)

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.array([True, False])}

    def step(self, action):
        observation, *outcome, _ = super().step(action)
        return observation, *outcome, {"action_mask": np.arange(2) == observation[0] % 2}


@pytest.mark.parametrize("late", [False, True])
def test_each_step_is_followed_by_its_true_observation_and_mask(late):
    runner, _ = make_runner(resetting_late(Hourglass) if late else Hourglass, length=5)
    for _ in range(3):
        rollout = runner.next_rollout(version=0)
        ages = rollout.observations[..., 0][rollout.valid] + 1
        assert rollout.cut_short.any()
        np.testing.assert_equal(rollout.next_observations[..., 0][rollout.valid], ages)
        np.testing.assert_equal(rollout.next_masks[rollout.valid].argmax(axis=1), ages % 2)
