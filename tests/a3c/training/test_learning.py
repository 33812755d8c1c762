"""Each task has a tempting wrong answer, which is what a faulty trainer would learn."""

import pytest

from a3c import load_agent
from launcher import Launcher, evaluate
from tests.runs import metrics_rows, train
from tests.tiny_envs import START, Afterlife, Errand, Recall, Strict, TimeLimitFork, resetting_late

pytestmark = pytest.mark.slow

# Sixteen updates from each of these tiny rollouts would settle on the first thing that pays, and
# at so high a rate PPO may lose what it has learned.
ALGORITHMS = {
    "a3c": {},
    "ppo": {
        "epochs": 2,
        "minibatches": 2,
        "entropy_weight": 0.02,
        "learning_rate": {"start": 1e-2, "end": 0},
    },
    "impala": {},
}


def learn(env, steps, algorithm="a3c", **policy):
    return train(
        env,
        policy=policy,
        trainer={"algorithm": algorithm, "learning_rate": 1e-2, "compile": "auto"}
        | ALGORITHMS[algorithm],
        cluster={"num_envs": 16},
        run={"max_env_steps": steps},
    ).run_dir


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("env", [TimeLimitFork, Afterlife])
def test_time_limits_bootstrap_and_terminations_do_not(env, late, algorithm):
    agent = load_agent(learn(resetting_late(env) if late else env, 8_000, algorithm), seed=0)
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


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_masks_and_memory_at_once(algorithm):
    run = learn(Errand, 16_000, algorithm, core="lstm", core_size=16)
    assert evaluate(run, episodes=64).mean_return == 1  # a half without memory
    last = metrics_rows(run)[-1]
    assert last["reward/errand"] == last["episode_return"] > 0.8
    assert last["reward/air"] == 0
    assert {"entropy/verb", "entropy/target"} < last.keys()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_kind_of_action_at_once(algorithm):
    assert evaluate(learn(Strict, 3_000, algorithm)).mean_return == 12


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_defaults_learn_cartpole(algorithm):
    config = {
        "env": {"id": "CartPole-v1"},
        "trainer": {"algorithm": algorithm},
        "cluster": {"num_ps": 0},
        "evaluation": {"target": 475, "every_secs": 0, "every_steps": 20_000},
    }
    assert Launcher(config).run().best_return >= 475
