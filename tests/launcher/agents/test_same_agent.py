"""The agent that is handed back, and the episodes that score it, are those of training."""

import random

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import wrappers

from a3c import load_agent
from launcher import InputError, Launcher, evaluate, export
from tests.runs import train
from tests.tiny_envs import Careless, FaintCue

pytestmark = pytest.mark.slow

LEARNER = {"learning_rate": 0.01, "compile": "auto"}


def as_in_cleanrl():
    env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(FaintCue()))
    env = wrappers.TransformObservation(env, lambda one: np.clip(one, -10, 10), None)
    return wrappers.NormalizeReward(env)


def near_zero():
    return wrappers.TransformObservation(FaintCue(), lambda one: one - 1000, None)


def score(act, env):
    return np.mean([env.step(act(env.reset(seed=seed)[0]))[1] for seed in range(50)])


def test_an_agent_trained_under_normalize_observation_is_as_good_everywhere(capsys):
    sections = {"trainer": LEARNER, "evaluation": {"episodes": 50}}
    result = train(as_in_cleanrl, run={"max_env_steps": 2000}, **sections)
    assert "in place of NormalizeObservation" in capsys.readouterr().out
    assert result.best_return == evaluate("run", episodes=50).mean_return == 1

    agent = load_agent("run")
    with pytest.raises(InputError, match="use the environment without that wrapper"):
        score(agent.act, as_in_cleanrl())
    assert score(agent.act, FaintCue()) == 1
    agent.act_batch(np.stack([agent.observation_space.sample() for _ in range(8)]))
    model = tf.saved_model.load(export("run", "model"))
    assert score(lambda observation: model.act(observation)["action"], FaintCue()) == 1

    assert train(as_in_cleanrl, run={"max_env_steps": 2100}, **sections).episode_return > 0.95
    config = {"env": {"id": FaintCue}, "policy": {"hidden_sizes": [16]}, "cluster": {"num_ps": 0}}
    start = {"run.initial_ckpt_dir": "run", "run.max_env_steps": 1, "trainer.algorithm": "impala"}
    assert Launcher(config, overrides=start).run().episode_return > 0.95


def test_the_statistics_of_a_wrapper_that_was_kept_are_estimated_again():
    env = {"id": near_zero, "wrappers": [wrappers.NormalizeObservation], "skipped_wrappers": []}
    train(env, trainer=LEARNER, run={"max_env_steps": 2000})
    with pytest.warns(UserWarning, match="NormalizeObservation were not saved"):
        assert evaluate("run", episodes=8).mean_return == 1


def test_a_seed_repeats_whichever_generators_the_environment_uses():
    def callers_states():
        return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]

    before = callers_states()
    first = train(Careless, evaluation={"every_secs": 0, "every_steps": 80, "episodes": 2})
    returns = evaluate("run", seed=3).returns
    assert callers_states() == before

    random.seed(1), np.random.seed(1)
    second = train(Careless, evaluation={"episodes": 2}, run={"log_dir": "rarely-evaluated"})
    assert (second.episode_return, second.best_return) == (first.episode_return, first.best_return)
    assert evaluate("run", seed=3).returns == returns != evaluate("run", seed=4).returns
    assert len(set(returns)) == 10

    apart = {"overrides": {"env.vectorization": "subprocess"}, "episodes": 2, "seed": 3}
    returns = evaluate("run", **apart).returns
    assert evaluate("run", **apart).returns == returns and len(set(returns)) == 2
