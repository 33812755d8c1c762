"""Each task has a tempting wrong answer, which is what a faulty trainer would learn."""

import pytest

from a3c import load_agent
from launcher import evaluate
from tests.runs import train
from tests.tiny_envs import START, Afterlife, Recall, TimeLimitFork, resetting_late


def learn(env, steps, **policy):
    return train(
        env,
        policy=policy,
        trainer={"learning_rate": 1e-2, "compile": "auto"},
        cluster={"num_envs": 16},
        run={"max_env_steps": steps},
    ).run_dir


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("env", [TimeLimitFork, Afterlife])
def test_time_limits_bootstrap_and_terminations_do_not(env, late):
    agent = load_agent(learn(resetting_late(env) if late else env, 8_000), seed=0)
    assert sum(agent.act(START, greedy=False) == 0 for _ in range(100)) >= 90


@pytest.mark.parametrize("core", ["lstm", "gru"])
def test_a_recurrent_core_remembers_across_rollouts(core):
    agent = load_agent(learn(Recall, 16_000, core=core, core_size=16))
    for cue in (0, 1, 1, 0):
        agent.reset()
        actions = [agent.act(observation) for observation in (cue, Recall.BLANK, Recall.BLANK)]
        assert actions[-1] == cue


def test_recall_cannot_be_learned_without_memory():
    assert evaluate(learn(Recall, 8_000), episodes=200).mean_return < 0.65
