"""TD3's losses against a slow version, and its runs from the config to the export."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box

from a3c import TD3, load_agent
from launcher import evaluate, export
from tests.a3c.algorithms.test_off_policy import (
    COUNT,
    SPACE,
    affine,
    next_noise,
    randomize,
    slow_values,
    transitions,
)
from tests.a3c.native.test_native import random_policy
from tests.runs import saved_variables, train
from tests.tiny_envs import Aim


def td3_and_batch(**settings):
    rng = np.random.default_rng(0)
    policy = random_policy(
        SPACE, Box(0, 5, (2,)), rng, hidden_sizes=[5], network="soft_actor_critic"
    )
    td3, batch = TD3(policy, TD3.Settings(**settings)), transitions(rng, policy.actions)
    randomize(td3.target, rng)
    return td3, batch | {"actions": rng.uniform(-1, 1, (COUNT, 2)).astype("f4")}


def slow_action(policy, observation):
    features = np.tanh(affine(policy.torsos[0].encoder.hidden[0], observation))
    return np.tanh(affine(policy.logits_head, features)[:2])


def test_the_losses_match_a_slow_version():
    td3, batch = td3_and_batch(target_noise=0.9, target_noise_limit=0.7)
    noise, expected = 0.9 * next_noise(td3, 1, (COUNT, 2))[0], {"critic": [], "actor": []}
    for i in range(COUNT):
        step = {key: part[i] for key, part in batch.items()}
        seen, then, mask = step["observations"], step["next_observations"], step["masks"]
        smoothed = (slow_action(td3.target, then) + noise[i].clip(-0.7, 0.7)).clip(-1, 1)
        ahead = slow_values(td3.target.critics, then, smoothed * step["next_masks"]).min()
        values = slow_values(td3.policy.critics, seen, step["actions"] * mask)
        expected["critic"].append((values - step["rewards"] - step["discounts"] * ahead) ** 2)
        own = slow_action(td3.policy, seen) * mask
        expected["actor"].append(-slow_values(td3.policy.critics, seen, own)[0])

    losses, _ = td3.loss(tf.nest.map_structure(tf.constant, batch), {})
    for name, terms in expected.items():
        assert losses[name].numpy() == pytest.approx(np.mean(terms), rel=1e-4), name


def test_a_component_that_was_not_used_is_not_trained():
    td3, batch = td3_and_batch()
    batch["used"] = np.tile([True, False], (COUNT, 1))
    batch = tf.nest.map_structure(tf.constant, batch) | {"masks": None, "next_masks": None}

    def losses(second):
        td3._noise.reset_from_seed(0)
        return td3.loss(batch | {"actions": tf.constant([[1.0, second]] * COUNT)}, {})[0]

    np.testing.assert_equal(*tf.nest.map_structure(float, (losses(0.0), losses(1.0))))
    with tf.GradientTape() as tape:
        loss = losses(1.0)["actor"]
    is_trained = tape.gradient(loss, td3.policy.logits_head.bias).numpy() != 0
    assert is_trained.tolist() == [1, 0, 0, 0]


@pytest.mark.slow
def test_it_learns_resumes_starts_warm_and_exports():
    rates = {"learning_rate": 3e-3, "actor_learning_rate": 3e-3, "normalize_returns": True}
    trainer = {"algorithm": "td3", "min_replay_steps": 100, "batch_size": 64, "compile": "auto"}
    policy = {"normalize_observations": True, "hidden_sizes": [32, 32]}

    def learn(steps, changes=None, **run):
        own = trainer | rates | (changes or {})
        return train(Aim, policy=policy, trainer=own, run={"max_env_steps": steps, "seed": 0} | run)

    first, before = learn(2000), saved_variables("run")
    assert evaluate("run", episodes=50).mean_return > -400  # a fixed aim gets -1500

    # With its buffer it learns at once, and with so long a period only the critics move.
    assert learn(2040, {"actor_period": 10_000}).updates == first.updates + 20
    after = saved_variables("run")
    moved = {name for name in before if "policy/" in name and (after[name] != before[name]).any()}
    assert any(name.startswith("policy/critics/") for name in moved)
    assert not [name for name in moved if name.startswith("target/") or "logits" in name]

    unlearned = learn(80, log_dir="warm", initial_ckpt_dir="run")
    assert not unlearned.updates and unlearned.episode_return > -900  # at random, it gets -3100

    observation = np.float32([5005])
    export("run", "exported")
    model = tf.saved_model.load("exported")
    action = model.act(observation)["action"]
    assert action.numpy() == pytest.approx(load_agent("run").act(observation))
