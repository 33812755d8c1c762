import math
import re

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.actions import ActionLayout
from a3c.networks.distributions import ActionDistribution
from a3c.spaces import map_leaves

shapes = st.sampled_from([(1,), (3,), (2, 2)])
leaf_spaces = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(spaces.MultiDiscrete),
    st.builds(spaces.MultiBinary, shapes),
    st.builds(spaces.Box, st.sampled_from([-np.inf, -3, 1]), st.sampled_from([np.inf, 2]), shapes),
    st.builds(spaces.Box, st.just(1), st.just(9), shapes, st.just(np.int64)),
)
action_spaces = st.recursive(
    leaf_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


def components(layout):
    """For each: whether it is continuous, and the places of its logits."""
    start = 0
    for leaf in layout.leaves:
        for size in leaf.sizes:
            yield leaf.is_continuous, list(range(start, start + size))
            start += size


def slow_log_prob_and_entropy(layout, logits, mask, log_std, action, used):
    log_prob = entropy = 0.0
    spreads = iter(np.exp(log_std))
    for (is_continuous, places), value, counts in zip(
        components(layout), action, used, strict=True
    ):
        if is_continuous:
            std, mean = next(spreads), logits[places[0]]
            if counts and mask[places[0]]:
                density = math.exp(-((value - mean) ** 2) / (2 * std**2)) / (std * math.tau**0.5)
                log_prob += math.log(density)
                entropy += math.log(math.tau * math.e * std**2) / 2
        elif counts:
            weights = {place: math.exp(logits[place]) for place in places if mask[place]}
            probs = {place: weight / sum(weights.values()) for place, weight in weights.items()}
            log_prob += math.log(probs[places[int(value)]])  # a KeyError if it was illegal
            entropy -= sum(p * math.log(p) for p in probs.values())
    return log_prob, entropy


@settings(max_examples=40)
@given(action_spaces, st.integers(0, 1000))
def test_any_space_matches_a_slow_version_and_gives_only_legal_members(space, seed):
    layout, rng, count = ActionLayout(space), np.random.default_rng(seed), 8
    logits = rng.normal(0, 3, (count, layout.num_logits)).astype("float32")
    log_std = rng.normal(0, 0.5, layout.is_continuous.sum()).astype("float32")
    used = rng.random((count, layout.num_components)) < 0.7
    masks = rng.random(logits.shape) < 0.5
    for is_continuous, places in components(layout):
        masks[np.arange(count), rng.choice(places, count)] |= not is_continuous
    distribution = ActionDistribution(layout, *map(tf.constant, (logits, masks, log_std)))

    for actions in (distribution.sample(tf.constant([seed, 0])), distribution.mode()):
        flat = np.hstack([np.reshape(leaf, (count, -1)) for leaf in tf.nest.flatten(actions)])
        ours = np.transpose([distribution.log_prob(actions, used), distribution.entropy(used)])
        for row in range(count):
            slow = slow_log_prob_and_entropy(
                layout, logits[row], masks[row], log_std, flat[row], used[row]
            )
            assert ours[row] == pytest.approx(slow, abs=1e-4)
            members = distribution.for_environment(actions)
            assert map_leaves(lambda _, leaf, row=row: leaf.numpy()[row], space, members) in space


def test_samples_have_the_right_spread_and_heads_are_independent():
    box = spaces.Box(10, 30, (2,))
    layout = ActionLayout(spaces.Tuple([box, spaces.MultiBinary(2), spaces.MultiBinary(2)]))
    logits = tf.tile([[0.2, 0.2, *[0, math.log(3)] * 4]], [20_000, 1])
    mask = tf.constant([True, False, *[True] * 8])
    distribution = ActionDistribution(layout, logits, mask, tf.math.log([0.1, 0.1]))
    moves, first, second = distribution.for_environment(distribution.sample(tf.constant([1, 2])))

    assert (np.mean(moves[:, 0]), np.std(moves[:, 0])) == pytest.approx((22, 1), abs=0.03)
    assert np.all(moves[:, 1] == 10)  # masked, so as near to 0 as the bounds allow
    bits = np.hstack([first, second])
    assert bits.mean(axis=0) == pytest.approx(0.75, abs=0.015)
    assert np.corrcoef(bits.T) == pytest.approx(np.eye(4), abs=0.03)


NESTED = spaces.Dict(aim=spaces.MultiDiscrete([2, 3]), fire=spaces.MultiBinary(2))


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ([1, 0, 0, 1, 1, 1, 0, 1, 1], "100111011"),
        ({"aim": [1, 0, 0, 1, 1]}, "100111111"),
        ({"aim": ([1, 0], np.array([0, 1, 1]))}, "100111111"),
        ({"fire": [False, True]}, "111111011"),
        ({"fire": [[0, 1], [1, 0]]}, "111110110"),
    ],
)
def test_the_forms_of_a_mask(mask, expected):
    assert ActionLayout(NESTED).flat_mask(mask).tolist() == [bit == "1" for bit in expected]


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        ([1, 1], "has shape (2,), but the action's parts are ['aim', 'fire']"),
        ({"aim": [1, 1]}, "has shape (2,) for MultiDiscrete([2 3]), which needs 5 entries"),
        ({"aim": ([1, 1, 1], [1, 1])}, "has a ragged tuple"),
        ({"fier": [1, 1]}, "has the keys ['fier']"),
    ],
)
def test_a_mask_of_the_wrong_shape_is_explained(mask, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        ActionLayout(NESTED).flat_mask(mask)
