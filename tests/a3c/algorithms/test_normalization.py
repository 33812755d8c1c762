import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c import load_agent
from a3c.networks.moments import Moments
from launcher import InputError, evaluate
from tests.runs import saved_variables, train
from tests.tiny_envs import Aim


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([0, -1e3, 1e5]), st.sampled_from([1e-2, 1, 1e3]))
def test_moments_match_numpy_however_stale_the_workers_and_far_the_mean(seed, mean, spread):
    batches = np.random.default_rng(seed).normal(mean, spread, (6, 20, 2)).astype("float32")
    moments = Moments(2, "moments")
    moments.start_from(batches[0])
    for increment in [moments.increment(batch) for batch in batches[1:]]:  # all from one copy
        moments.sums.assign_add(increment)

    samples = batches.reshape(-1, 2).astype(float)
    ours_mean, ours_deviation = (part.numpy() for part in moments.mean_and_deviation())
    assert ours_mean == pytest.approx(samples.mean(axis=0), rel=1e-6, abs=1e-4 * spread)
    assert ours_deviation == pytest.approx(samples.std(axis=0), rel=1e-3)


def test_the_scale_of_returns_is_saved_and_cannot_be_switched_off_on_resuming():
    trainer, policy = (
        {"normalize_returns": True, "discount": 0.5},
        {"normalize_observations": False},
    )
    run = train(trainer=trainer, policy=policy, run={"max_env_steps": 60})
    _, count, _, squares = saved_variables(run.run_dir)["returns/sums"][:, 0]
    assert (count, squares / count) == pytest.approx((60, np.mean(np.square([1, 1.5, 1.75]))))
    assert run.episode_return == 3  # as the environment gave it
    with pytest.raises(InputError, match="normalize_returns was True"):
        train(trainer={"normalize_returns": False})


@pytest.mark.slow
def test_a_task_far_from_unit_scale_is_learned_and_evaluation_leaves_the_statistics_alone():
    run = train(
        Aim,
        policy={"normalize_observations": True},
        trainer={"algorithm": "ppo", "learning_rate": 1e-2},
        cluster={"num_envs": 16},
        run={"max_env_steps": 6000},
    ).run_dir
    assert evaluate(run, episodes=50).mean_return > -400  # the best constant action gets -1,500

    agent, observation = load_agent(run), np.float32([5003])
    first = agent.act(observation)
    for _ in range(100):
        agent.act(np.float32([5008]))
    assert agent.act(observation) == first == pytest.approx(130, abs=6)
