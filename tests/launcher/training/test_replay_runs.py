"""DQN and SAC from the config to the agent, on tasks that have a tempting wrong answer."""

import shutil

import numpy as np
import pytest
from gymnasium import spaces

from a3c import load_agent
from launcher import InputError, evaluate
from tests.runs import metrics_rows, saved_variables, train
from tests.tiny_envs import START, Afterlife, Aim, Counter, Noise, TimeLimitFork, resetting_late

pytestmark = pytest.mark.slow

QUICK = {"min_replay_steps": 100, "batch_size": 64, "learning_rate": 1e-2, "compile": "auto"}
TRAINERS = {
    "dqn": QUICK | {"updates_per_step": 0.25, "target_period": 20, "epsilon": 0.5},
    "sac": QUICK
    | {"actor_learning_rate": 1e-2, "temperature_learning_rate": 2e-2, "target_share": 0.1},
}


def learn(env, algorithm, steps=1500, trainer=None, run=None, **sections):
    trainer = {"algorithm": algorithm} | TRAINERS[algorithm] | (trainer or {})
    return train(env, trainer=trainer, run={"max_env_steps": steps} | (run or {}), **sections)


def continuous(env_class):
    class Continuous(env_class):
        action_space = spaces.Box(10, 20, (1,))

        def step(self, action):
            return super().step(int(action[0] > 15))

    return Continuous


@pytest.mark.parametrize(("env", "late"), [(TimeLimitFork, False), (Afterlife, True)])
@pytest.mark.parametrize("algorithm", TRAINERS)
def test_time_limits_bootstrap_and_terminations_do_not(algorithm, env, late):
    env = continuous(env) if algorithm == "sac" else env
    action = load_agent(learn(resetting_late(env) if late else env, algorithm).run_dir).act(START)
    assert action < 15 if algorithm == "sac" else action == 0


def test_sac_aims_in_the_actions_own_units_and_narrows_to_its_target_entropy():
    policy, trainer = (
        {"normalize_observations": True, "hidden_sizes": [32, 32]},
        {"normalize_returns": True, "target_entropy": -1},
    )
    result = learn(Aim, "sac", 3000, trainer | {"learning_rate": 3e-3}, policy=policy)
    assert evaluate(result.run_dir, episodes=50).mean_return > -400  # a fixed aim gets -1500
    last = metrics_rows(result.run_dir)[-1]
    assert last["entropy"] == pytest.approx(-1, abs=0.15) and last["temperature"] < 0.5

    before, start = saved_variables("run"), {"log_dir": "warm", "initial_ckpt_dir": "run"}
    unlearned = learn(Aim, "sac", 80, trainer, start, policy=policy)
    assert not unlearned.updates and unlearned.episode_return > -700  # at random, it gets -3100
    after = saved_variables("warm")
    assert after["algorithm/log_temperature"] == before["algorithm/log_temperature"]
    assert after["returns/sums"][1] == before["returns/sums"][1] + 80  # the count of steps


def test_a_resumed_run_has_its_buffer_and_its_targets():
    first = learn(Counter, "dqn", 200, {"target_period": 10**6, "min_replay_steps": 150})
    before = saved_variables("run")
    second = learn(Counter, "dqn", 240, {"target_period": 10**6, "min_replay_steps": 150})
    assert second.updates - first.updates == 10
    after, name = saved_variables("run"), "policy/value/kernel"
    np.testing.assert_equal(after[f"target/{name}"], before[f"target/{name}"])
    assert not np.allclose(after[name], before[name])

    start = {"log_dir": "warm", "initial_ckpt_dir": "run"}
    learn(Counter, "dqn", 200, {"target_period": 10**6}, start)
    np.testing.assert_equal(saved_variables("warm")[f"target/{name}"], after[name])


def test_a_warm_start_of_dqn_explores_as_little_as_the_earlier_run_had_come_to():
    def epsilons(name, steps, epsilon=None, start="run", **policy):
        trainer = {"epsilon": epsilon or {"start": 1, "end": 0.1, "steps": 400}}
        run = {"log_dir": name, "initial_ckpt_dir": start}
        learn(Counter, "dqn", steps, trainer, run, policy=policy)
        return metrics_rows(name)[-1]["epsilon"]

    epsilons("run", 400, start=None, activation="elu")
    assert epsilons("warm", 120) == pytest.approx(0.1)
    assert load_agent("warm").policy.settings.activation == "elu"
    with pytest.raises(InputError, match=r"trained with policy\.activation: elu"):
        epsilons("other", 120, activation="tanh")
    assert epsilons("own", 120, epsilon=0.7) == pytest.approx(0.7)
    shutil.rmtree("run")
    assert epsilons("warm", 160) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("trainer", "sections"),
    [
        ({"sync": True}, {"cluster": {"num_ps": 1, "num_workers": 3}}),
        ({"priority_exponent": 0.6}, {"actors": {"count": 1}}),
    ],
    ids=["three synchronous workers", "an actor"],
)
def test_q_values_reach_the_true_ones(trainer, sections):
    """Action 1 pays 1, and only a time limit ends an episode, so each value is 1 / (1 - 0.8)."""
    trainer = trainer | {"discount": 0.8, "n_steps": 1}  # more would count exploration's losses
    learn(Noise, "dqn", 4000, trainer, kwargs={"space": spaces.Discrete(3)}, **sections)
    values = load_agent("run").policy.run_batch(np.int32([0, 1, 2]))[1]
    assert values.numpy() == pytest.approx([5, 5, 5], abs=0.5)


def test_actors_follow_the_schedule_of_exploration():
    trainer = {"epsilon": {"start": 1, "end": 0, "steps": 1000}}
    learn(Afterlife, "dqn", 3000, trainer, actors={"count": 1})
    assert metrics_rows("run")[-1]["episode_return"] == 1  # random play earns 2
