"""DQN's and SAC's losses against slow versions, and what each refuses."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from a3c import DQN, SAC, InputError
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from launcher.loading.config import load_config
from tests.a3c.native.test_native import random_masks, random_policy

SPACE, COUNT = Box(-1, 1, (3,)), 12


def transitions(rng, layout):
    numbers = {
        "observations": rng.normal(size=(COUNT, 3)),
        "next_observations": rng.normal(size=(COUNT, 3)),
        "rewards": rng.normal(size=COUNT),
        "discounts": rng.choice([0, 0.9, 0.81], COUNT),
    }
    masks = {name: random_masks(layout, COUNT, rng) for name in ("masks", "next_masks")}
    return {name: array.astype("float32") for name, array in numbers.items()} | masks


def randomize(layer, rng):
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(0, 0.5, weight.shape))


def affine(layer, inputs):
    return inputs @ layer.kernel.numpy() + layer.bias.numpy()


def slow_q_table(policy, observation, mask):
    """Lists the Q-value of every legal pair of a choice among two and one among three."""
    features = np.tanh(affine(policy.torsos[0].encoder.hidden[0], observation))
    logits, (value,) = affine(policy.logits_head, features), affine(policy.value_head, features)
    pairs = [(a, b) for a, b in itertools.product(range(2), range(3)) if mask[a] and mask[2 + b]]
    advantages = {(a, b): logits[a] + logits[2 + b] for a, b in pairs}
    return {pair: value + own - max(advantages.values()) for pair, own in advantages.items()}


@pytest.mark.parametrize(("delta", "exponent"), [(None, 0), (0.7, 0.6)])
def test_the_loss_of_dqn_matches_a_slow_version(delta, exponent):
    rng = np.random.default_rng(0)
    policy = random_policy(SPACE, MultiDiscrete([2, 3]), rng, hidden_sizes=[5], share_encoder=True)
    dqn = DQN(policy, DQN.Settings(huber_delta=delta, priority_exponent=exponent))
    randomize(dqn.target, rng)
    batch, actions, errors, disagreements = transitions(rng, policy.actions), [], [], 0
    for i in range(COUNT):
        table = slow_q_table(policy, batch["observations"][i], batch["masks"][i])
        actions.append(list(table)[rng.integers(len(table))])
        following = batch["next_observations"][i], batch["next_masks"][i]
        own, target = slow_q_table(policy, *following), slow_q_table(dqn.target, *following)
        best = max(own, key=own.get)
        disagreements += best != max(target, key=target.get)
        errors.append(
            table[actions[-1]] - batch["rewards"][i] - batch["discounts"][i] * target[best]
        )
    assert disagreements  # or plain Q-learning would pass too
    sizes = np.abs(errors)
    losses = (
        np.where(sizes > delta, delta * (sizes - delta / 2), sizes**2 / 2)
        if delta
        else sizes**2 / 2
    )
    batch["actions"] = np.int32(actions)
    if exponent:
        batch["probabilities"] = rng.uniform(1, 9, COUNT).astype("float32")
        losses /= np.sqrt(batch["probabilities"])

    loss, metrics = dqn.loss(
        tf.nest.map_structure(tf.constant, batch), {"importance_exponent": 0.5}
    )
    assert metrics["errors"].numpy() == pytest.approx(errors, abs=1e-5)
    assert loss.numpy() == pytest.approx(losses.mean(), rel=1e-5)


def slow_action(policy, observation, mask, noise):
    features = np.tanh(affine(policy.torsos[0].encoder.hidden[0], observation))
    mean, log_std = affine(policy.logits_head, features).astype(float).reshape(2, -1)
    action = np.tanh(mean + np.exp(log_std) * noise)
    density = np.exp(-(noise**2) / 2) / np.sqrt(2 * np.pi) / np.exp(log_std) / (1 - action**2)
    return action * mask, np.log(density[mask]).sum()


def slow_values(critics, observation, action):
    hidden = [affine(twin.hidden[0], np.append(observation, action)) for twin in critics.twins]
    scaled = [np.tanh(units / np.sqrt(np.mean(units**2))) for units in hidden]
    return np.ravel([affine(twin.head, x) for twin, x in zip(critics.twins, scaled, strict=True)])


def next_noise(algorithm, count, shape):
    copy = tf.random.Generator.from_state(algorithm._noise.state.numpy(), "philox")
    return np.array([copy.normal(shape) for _ in range(count)])


def test_the_losses_of_sac_match_a_slow_version():
    rng, space = np.random.default_rng(1), Dict(b=Box(0, 5, (2,)), a=Box(-1, 1, ()))
    policy = random_policy(SPACE, space, rng, hidden_sizes=[5], network="soft_actor_critic")
    sac = SAC(policy, SAC.Settings(initial_temperature=0.3, target_entropy=-0.5))
    randomize(sac.target_critics, rng)
    batch, taken = transitions(rng, policy.actions), rng.uniform(-1, 1, (COUNT, 3)).astype("f4")
    noise = next_noise(sac, 2, (COUNT, 3))
    batch["actions"] = {"a": taken[:, 0], "b": taken[:, 1:]}
    expected = {"critic": [], "actor": [], "temperature": []}
    for i, (seen, then) in enumerate(
        zip(batch["observations"], batch["next_observations"], strict=True)
    ):
        mask = batch["masks"][i]
        action, log_prob = slow_action(policy, then, batch["next_masks"][i], noise[0, i])
        soft_value = slow_values(sac.target_critics, then, action).min() - 0.3 * log_prob
        target = batch["rewards"][i] + batch["discounts"][i] * soft_value
        expected["critic"].append(
            (slow_values(policy.critics, seen, taken[i] * mask) - target) ** 2
        )
        action, log_prob = slow_action(policy, seen, mask, noise[1, i])
        expected["actor"].append(0.3 * log_prob - slow_values(policy.critics, seen, action).min())
        expected["temperature"].append(np.log(0.3) * (-log_prob + 0.5 * mask.sum()))

    losses, _ = sac.loss(tf.nest.map_structure(tf.constant, batch), {})
    for name, terms in expected.items():
        assert losses[name].numpy() == pytest.approx(np.mean(terms), rel=1e-4), name


@pytest.mark.parametrize("kind", [DQN, SAC])
def test_a_component_that_was_not_used_is_not_trained(kind):
    rng, is_sac = np.random.default_rng(0), kind is SAC
    space = Box(-1, 1, (2,)) if is_sac else MultiDiscrete([2, 3])
    network = "soft_actor_critic" if is_sac else "actor_critic"
    policy = random_policy(SPACE, space, rng, hidden_sizes=[5], network=network)
    algorithm, batch = kind(policy, kind.Settings()), transitions(rng, policy.actions)
    batch["used"] = batch["next_used"] = np.tile([True, False], (COUNT, 1))
    batch = tf.nest.map_structure(tf.constant, batch) | {"masks": None, "next_masks": None}

    def losses(second):
        if is_sac:
            algorithm._noise.reset_from_seed(0)
        actions = np.tile([1, second], (COUNT, 1)).astype(policy.actions.zeros()[0].dtype)
        loss, _ = algorithm.loss(batch | {"actions": tf.constant(actions)}, {})
        return loss if is_sac else {"actor": loss}

    np.testing.assert_equal(*tf.nest.map_structure(float, (losses(0), losses(1))))
    with tf.GradientTape() as tape:
        loss = losses(1)["actor"]
    is_trained = tape.gradient(loss, policy.logits_head.bias).numpy() != 0
    assert is_trained.tolist() == ([1, 0, 1, 0] if is_sac else [1, 1, 0, 0, 0])


def test_the_entropy_of_a_squashed_policy_is_that_of_its_samples():
    policy = build_policy(SPACE, Box(-2, 2, (2,)), PolicySettings(network="soft_actor_critic"))
    distribution = policy.distribution(tf.tile([[0.5, -1, -0.3, 0.1]], [40_000, 1]), None)
    samples = distribution.sample(tf.constant([1, 2], tf.int64))
    estimate = -np.mean(distribution.log_prob(samples))
    assert distribution.entropy()[0].numpy() == pytest.approx(estimate, abs=0.02)


def test_the_environments_of_ape_x_explore_at_different_rates():
    policy = build_policy(SPACE, Discrete(2), PolicySettings(hidden_sizes=[2]))
    dqn = DQN(policy, DQN.Settings(epsilon_spread=7))
    exponents = np.log(dqn.choose_exploration({"epsilon": 0.4}, 7).epsilon) / np.log(0.4)
    assert np.floor(exponents).tolist() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("algorithm", "space", "network", "words"),
    [
        (DQN, Box(-1, 1, (1,)), {}, "Use sac for continuous"),
        (DQN, Discrete(2), {"core": "gru"}, "cannot train a recurrent policy"),
        (SAC, Discrete(2), {"network": "soft_actor_critic"}, "Use dqn for discrete"),
        (SAC, Box(0, np.inf, (1,)), {"network": "soft_actor_critic"}, "finite bounds"),
        (SAC, Box(-1, 1, (1,)), {}, "needs policy.network to be soft_actor_critic"),
    ],
)
def test_what_cannot_be_learned_is_refused(algorithm, space, network, words):
    with pytest.raises(InputError, match=words):
        algorithm(build_policy(SPACE, space, PolicySettings(**network)), algorithm.Settings())


def config_of(algorithm, **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return load_config(
        {"env": {"id": "Pendulum-v1"}, "trainer": {"algorithm": algorithm}}, overrides
    )


def test_an_algorithm_chooses_the_policy_keys_that_a_config_leaves_out():
    config = config_of("sac", policy__hidden_sizes=[64, 64])
    assert (config.policy.network, config.policy.hidden_sizes) == ("soft_actor_critic", [64, 64])
    assert config.is_changed("policy.hidden_sizes") and not config.is_changed("policy.activation")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"trainer__gae_lambda": 0.9}, "would ignore it; it is for a3c"),
        ({"trainer__importance_exponent": 1}, "unless priority_exponent is above 0"),
        ({"trainer__epsilon": 2}, "epsilon cannot exceed 1"),
        ({"actors__sampling": "uniform"}, "no replay buffer of its own"),
    ],
)
def test_a_key_that_dqn_would_not_use_is_refused(overrides, words):
    with pytest.raises(InputError, match=words):
        config_of("dqn", **overrides)
