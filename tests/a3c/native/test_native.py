"""Acting in kernels against acting in TensorFlow."""

import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c import Agent, spaces
from a3c.acting.selector import ActionSelector, decide
from a3c.config.settings import PolicySettings
from a3c.native.program import can_translate
from a3c.networks.policy import ActorCritic, build_policy
from envs.trading import planted_signal
from envs.trading.env import TradingEnv

OBSERVATIONS = [
    Box(-9, 9, (3,)),
    Box(-9, 9, ()),
    Box(-2, 2, (7, 3)),
    Box(-2, 2, (10, 1)),
    Box(0, 200, (5,), np.uint8),
    Discrete(5, start=2**30),
    MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 0]]),
    MultiBinary(3),
]
ACTIONS = [
    Discrete(3, start=-1),
    Discrete(70),
    MultiDiscrete([[2, 5], [3, 1]], start=[[0, 1], [2, 3]]),
    MultiBinary([2, 2]),
    Box(np.float32([-2, 1, -np.inf]), np.float32([3, np.inf, np.inf])),
    Box(-1, 1, (), np.float64),
    Box(0, 9, (2, 1), np.int64),
]


def nests(leaves):
    leaf = st.sampled_from(leaves)
    return leaf | st.builds(lambda *x: Dict(z=x[0], a=Tuple(x[1:])), leaf, leaf, leaf)


def random_policy(observation_space, action_space, rng, **choices):
    policy = build_policy(observation_space, action_space, PolicySettings(**choices))
    for weight in policy.trainable_weights:
        inputs = np.prod(weight.shape[:-1])
        weight.assign(rng.normal(0, 1 / np.sqrt(1 + inputs), weight.shape))
    for moments in policy.normalizer.moments:
        moments.start_from(rng.normal(1, 0.5, (20, moments.sums.shape[1])))
    return policy


def random_observations(space, count, rng):
    space.seed(int(rng.integers(100)))
    return spaces.map_leaves(
        lambda _, like, *values: np.array(values, like.dtype),
        space,
        spaces.zeros(space),
        *(space.sample() for _ in range(count)),
    )


def random_masks(layout, count, rng):
    masks = rng.random((count, layout.num_logits)) < 0.6
    sizes = np.array([size for leaf in layout.leaves for size in leaf.sizes])
    for mask in masks:
        mask[sizes.cumsum() - 1 - rng.integers(sizes)] |= ~layout.is_continuous
    return masks


def assert_close(ours, theirs):
    for one, other in zip(spaces.flatten(ours), spaces.flatten(theirs), strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(one, other, rtol=2e-4, atol=2e-4)


@pytest.mark.slow
@settings(max_examples=50)
@given(
    observation_space=nests(OBSERVATIONS),
    action_space=nests(ACTIONS),
    choices=st.fixed_dictionaries(
        {
            "hidden_sizes": st.sampled_from([[], [5], [64, 64], [150, 17]]),
            "activation": st.sampled_from(["tanh", "relu", "elu"]),
            "core": st.sampled_from(["none", "lstm", "gru"]),
            "core_size": st.sampled_from([3, 32]),
            "share_encoder": st.booleans(),
            "normalize_observations": st.booleans(),
        }
    ),
    count=st.sampled_from([1, 10]),
    has_masks=st.booleans(),
    seed=st.integers(0, 99),
)
def test_both_paths_decide_alike(observation_space, action_space, choices, count, has_masks, seed):
    rng = np.random.default_rng(seed)
    policy = random_policy(observation_space, action_space, rng, **choices)
    assert can_translate(policy)
    greedy, sampling = (ActionSelector(policy, seed=seed, greedy=g) for g in (True, False))
    state = rng.normal(size=(count, policy.state_size)).astype(np.float32)
    for _ in range(2):
        masks = random_masks(policy.actions, count, rng) if has_masks else None
        step = random_observations(observation_space, count, rng), state, rng.random(count) < 0.3
        tensors = tf.nest.map_structure(tf.constant, step)
        ours, theirs = greedy(*step, masks), decide(policy, *tensors, masks, None)
        assert_close(
            ours._replace(samples=tuple(ours.samples)),
            theirs._replace(samples=tuple(theirs.samples)),
        )

        drawn = sampling(*step, masks)
        one_step = tf.nest.map_structure(lambda leaf: leaf[tf.newaxis], tensors[0])
        logits = policy(one_step, tensors[1], tensors[2][tf.newaxis]).logits[0]
        distribution = policy.distribution(logits, masks)
        pairs = zip(drawn.samples, policy.actions.zeros(), strict=True)
        samples = policy.actions.nest([values.astype(like.dtype) for values, like in pairs])
        assert_close(drawn.log_probs, distribution.log_probs(samples))
        assert_close(drawn.actions, distribution.for_environment(samples))
        kinds = [leaf.dtype for leaf in spaces.flatten(drawn.actions)]
        assert kinds == [leaf.space.dtype for leaf in policy.actions.leaves]
        state = ours.state


def test_samples_follow_the_distribution():
    rng, count = np.random.default_rng(0), 40_000
    actions = Tuple([Discrete(5), Box(-np.inf, np.inf, (2,))])
    policy = random_policy(Box(-1, 1, (2,)), actions, rng, hidden_sizes=[])
    step = np.ones((count, 2), np.float32), policy.initial_state(count), np.ones(count, bool)
    masks = np.tile(np.arange(7) != 1, (count, 1))
    options, numbers = ActionSelector(policy, seed=0)(*step, masks).samples

    logits = policy.logits_head(step[0][:1])[0].numpy()
    weights = np.exp(logits[:5]) * masks[0, :5]
    shares = np.bincount(options.astype(int), minlength=5) / count
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.01)
    assert shares[1] == 0
    noise = (numbers - logits[5:]) / np.exp(policy.log_std.numpy())
    np.testing.assert_allclose(np.cov(noise.T), np.eye(2), atol=0.03)
    quantiles = np.quantile(noise, [0.025, 0.159, 0.5, 0.841, 0.975])
    np.testing.assert_allclose(quantiles, [-1.96, -1, 0, 1, 1.96], atol=0.04)


@pytest.mark.parametrize("activation", ["tanh", "elu"])
def test_activations_are_accurate_everywhere(activation):
    choices = PolicySettings(hidden_sizes=[1], activation=activation)
    policy = build_policy(Box(-np.inf, np.inf, (1,)), Discrete(2), choices)
    for weight in policy.weights:
        weight.assign(np.full(weight.shape, float(weight.name == "kernel")))
    x = np.float32([*np.linspace(-20, 20, 4001), -1e30, 1e30, 1e-20])[:, np.newaxis]
    step = x, policy.initial_state(len(x)), np.ones(len(x), bool)
    values = ActionSelector(policy, seed=0)(*step, None).values
    np.testing.assert_allclose(values, keras.activations.get(activation)(x)[:, 0], rtol=2e-6)


def test_images_and_users_own_networks_stay_in_tensorflow():
    class Own(ActorCritic):
        pass

    class OwnEncoder(keras.layers.Dense):
        def __init__(self, space):
            super().__init__(3)

    vector, image = Box(0, 1, (4,)), Box(0, 255, (36, 36, 1), np.uint8)
    for space, choices in [
        (Dict(a=vector, b=image), {}),
        (vector, {"network": Own}),
        (vector, {"encoder": OwnEncoder}),
    ]:
        assert not can_translate(build_policy(space, Discrete(2), PolicySettings(**choices)))


@pytest.mark.parametrize("fixed_weights", [True, False])
def test_an_agent_follows_changes_to_its_policy(fixed_weights):
    built = build_policy(Box(0, 1, (2,)), Discrete(3), PolicySettings())
    agent = Agent(built, fixed_weights=fixed_weights)
    agent.act(np.zeros(2))
    policy = agent.policy if fixed_weights else built
    for action in (2, 1):
        policy.logits_head.bias.assign(np.eye(3)[action])
        assert agent.act(np.zeros(2)) == action


def test_threads_can_share_an_agent():
    rng = np.random.default_rng(0)
    agent = Agent(random_policy(Box(-9, 9, (3,)), Box(-9, 9, ()), rng), fixed_weights=True)
    observations = rng.normal(size=(40, 200, 3))
    expected = [list(map(agent.act, part)) for part in observations]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda part: list(map(agent.act, part)), observations))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(found, expected)


def test_an_agent_acts_alike_without_its_value_network():
    rng, space = np.random.default_rng(0), Box(-9, 9, (3,))
    policy = random_policy(space, Box(-9, 9, (2,)), rng, core="lstm", core_size=3)
    agent, selector = Agent(policy), ActionSelector(policy, seed=0, greedy=True)
    state = policy.initial_state(1)
    for observation in random_observations(space, 4, rng):
        decision = selector(observation[np.newaxis], state, np.zeros(1, bool), None)
        assert_close(agent.act(observation), decision.actions[0])
        state = decision.state


@pytest.mark.slow
@pytest.mark.parametrize("actions", ["orders", "continuous"])
@pytest.mark.parametrize(("count", "window", "units"), [(1, 30, 16), (5, 2, 3), (2, 6, 20)])
def test_both_paths_trade_alike_and_treat_instruments_alike(actions, count, window, units):
    data, rng = planted_signal(60, count), np.random.default_rng(0)
    env = TradingEnv(data=data, actions=actions, window=window, features=["signal"])
    choices = {"network": "trading", "kwargs": {"units": units}}
    policy = random_policy(env.observation_space, env.action_space, rng, **choices)
    seen = {
        key: rng.normal(size=(6, *box.shape)).astype("f4")
        for key, box in env.observation_space.items()
    }
    seen["account"][:, 2 * count + 1 :] = rng.random((6, count * (count > 1))) < 0.7
    rest = np.zeros((6, 0), np.float32), np.zeros(6, bool), None
    selector = ActionSelector(policy, seed=0, greedy=True)
    ours, theirs = (
        selector(seen, *rest),
        decide(policy, *tf.nest.map_structure(tf.constant, (seen, *rest[:2])), None, None),
    )
    assert selector.is_native(6)
    assert_close(*((one.actions, one.log_probs, one.values) for one in (ours, theirs)))

    account = seen["account"]
    rolled = [
        np.roll(account[:, : 2 * count], 2, 1),
        account[:, [2 * count]],
        np.roll(account[:, 2 * count + 1 :], 1, 1),
    ]
    moved = selector({"account": np.hstack(rolled), "market": np.roll(seen["market"], 6, 2)}, *rest)
    assert_close(moved.log_probs, np.roll(ours.log_probs, 1, 1))
