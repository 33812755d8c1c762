import dataclasses
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c import A3C, IMPALA
from a3c.algorithms.returns import vtrace
from tests.a3c.acting.test_runner import make_runner
from tests.tiny_envs import Counter


def slow_vtrace(ratios, rewards, values, next_values, ended, *, discount, decay, rho_bar, c_bar):
    """Equation 1 of the paper, summed term by term, for one environment."""
    steps = len(rewards)

    def target(s):
        total = values[s]
        for t in range(s, steps):
            traces = math.prod(decay * min(c_bar, ratios[i]) for i in range(s, t))
            error = min(rho_bar, ratios[t]) * (rewards[t] + discount * next_values[t] - values[t])
            total += discount ** (t - s) * traces * error
            if ended[t]:
                break
        return total

    def advantage(s):
        ahead = next_values[s] if ended[s] or s == steps - 1 else target(s + 1)
        return min(rho_bar, ratios[s]) * (rewards[s] + discount * ahead - values[s])

    return list(map(target, range(steps))), list(map(advantage, range(steps)))


@settings(max_examples=30)
@given(
    st.integers(0, 1000), st.integers(1, 7), st.floats(0, 1), st.floats(0.5, 2), st.floats(0.5, 2)
)
def test_vtrace_matches_a_slow_version(seed, steps, decay, rho_bar, c_bar):
    rng = np.random.default_rng(seed)
    ratios, rewards, values, next_values = rng.normal(size=(4, steps, 2)).astype("float32")
    ratios, ended = np.exp(ratios), rng.random((steps, 2)) < 0.3
    next_values[:-1] = np.where(ended[:-1], next_values[:-1], values[1:])
    arrays = ratios, rewards, values, next_values, ended

    ours = vtrace(
        *map(tf.constant, arrays), discount=0.9, trace_decay=decay, max_rho=rho_bar, max_trace=c_bar
    )

    for env in range(2):
        columns = (array[:, env] for array in arrays)
        slow = slow_vtrace(*columns, discount=0.9, decay=decay, rho_bar=rho_bar, c_bar=c_bar)
        assert np.array(ours)[..., env] == pytest.approx(np.array(slow), abs=1e-3)


def metrics_of(algorithm, policy, rollout):
    batches = []
    learner = algorithm(policy, algorithm.Settings(gae_lambda=1, normalize_advantages=True))
    learner.learn(rollout, batches.append)
    tensors = tf.nest.map_structure(lambda a: a if a is None else tf.constant(a), batches[0])
    return {name: float(x) for name, x in learner.loss(tensors, {"entropy_weight": 0})[1].items()}


def test_it_is_a3c_on_fresh_rollouts_and_trusts_no_stale_value_but_at_a_time_limit():
    runner, policy = make_runner(lambda: Counter(truncates=True), length=8, core="gru")
    rollout = runner.next_rollout(version=0)
    fresh = metrics_of(IMPALA, policy, rollout)
    assert fresh == pytest.approx(metrics_of(A3C, policy, rollout) | {"rho": 1}, abs=1e-4)

    stale = np.where(rollout.ended, rollout.next_values, np.float32(9))
    rollout = dataclasses.replace(rollout, values=stale, next_values=stale)
    assert metrics_of(IMPALA, policy, rollout) == fresh

    twice_as_likely = dataclasses.replace(rollout, log_probs=rollout.log_probs + math.log(2))
    assert metrics_of(IMPALA, policy, twice_as_likely)["rho"] == pytest.approx(0.5)
