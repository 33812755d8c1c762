import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from a3c.algorithms.returns import generalized_advantages, standardize

fractions = st.floats(0, 1)


def random_steps(seed, length):
    rng = np.random.default_rng(seed)
    rewards, values, final_values = rng.normal(size=(3, length, 3))
    terminated, truncated = rng.random((2, length, 3)) < 0.15
    following = np.concatenate([values[1:], rng.normal(size=(1, 3))])
    next_values = np.where(terminated, 0, np.where(truncated, final_values, following))
    return rewards, values, next_values, terminated | truncated


def slow_lambda_return(rewards, next_values, ended, start, discount, gae_lambda):
    """The weighted mean of every n-step return that stays within the episode."""
    stop = next((t for t in range(start, len(ended)) if ended[t]), len(ended) - 1) + 1
    total = 0.0
    for n in range(1, stop - start + 1):
        n_step = sum(discount**k * rewards[start + k] for k in range(n))
        n_step += discount**n * next_values[start + n - 1]
        is_longest = n == stop - start
        total += gae_lambda ** (n - 1) * (1 if is_longest else 1 - gae_lambda) * n_step
    return total


@given(st.integers(0, 10**6), st.integers(1, 12), fractions, fractions)
def test_advantages_are_lambda_returns_less_values(seed, length, discount, gae_lambda):
    rewards, values, next_values, ended = random_steps(seed, length)
    advantages = generalized_advantages(
        rewards, values, next_values, ended, discount=discount, gae_lambda=gae_lambda
    )
    for (t, b), advantage in np.ndenumerate(advantages):
        expected = slow_lambda_return(
            rewards[:, b], next_values[:, b], ended[:, b], t, discount, gae_lambda
        )
        assert advantage == pytest.approx(expected - values[t, b], abs=1e-9)


def test_shapes_that_would_broadcast_are_refused():
    wide, narrow = np.zeros((4, 2)), np.zeros((4, 1))
    with pytest.raises(ValueError, match="one shape"):
        generalized_advantages(wide, narrow, wide, wide > 0, discount=1, gae_lambda=1)


def test_standardizing_ignores_invalid_steps_and_leaves_a_lone_one():
    advantages = np.array([1.0, 3.0, 1000.0])
    assert standardize(advantages, np.array([True, True, False]))[:2] == pytest.approx([-1, 1])
    assert standardize(advantages, np.array([False, True, False]))[1] == 3
