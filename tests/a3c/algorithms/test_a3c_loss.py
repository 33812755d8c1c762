import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from a3c import A3C
from a3c.config.settings import PolicySettings
from a3c.networks.distributions import Categorical
from a3c.networks.policy import build_policy

T, B, ACTIONS = 4, 3, 5


def random_batch(seed):
    rng = np.random.default_rng(seed)
    actions = rng.integers(ACTIONS, size=(T, B))
    masks = rng.random((T, B, ACTIONS)) < 0.6
    masks[0, 0] = False  # leaves this step a single legal action
    np.put_along_axis(masks, actions[..., None], True, axis=-1)
    return {
        "observations": rng.normal(size=(T, B, 2)).astype("float32"),
        "initial_state": np.zeros((B, 0), "float32"),
        "starts": np.zeros((T, B), bool),
        "masks": masks,
        "actions": actions,
        "advantages": rng.normal(size=(T, B)).astype("float32"),
        "returns": rng.normal(size=(T, B)).astype("float32"),
        "valid": rng.random((T, B)) < 0.8,
    }


def slow_terms(logits, values, batch):
    terms = []
    for t, b in zip(*np.nonzero(batch["valid"]), strict=True):
        weights = {a: np.exp(logits[t, b, a]) for a in range(ACTIONS) if batch["masks"][t, b, a]}
        probs = {a: weight / sum(weights.values()) for a, weight in weights.items()}
        terms.append(
            [
                -np.log(probs[batch["actions"][t, b]]) * batch["advantages"][t, b],
                (values[t, b] - batch["returns"][t, b]) ** 2,
                -sum(p * np.log(p) for p in probs.values()),
            ]
        )
    return np.mean(terms, axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_loss_matches_a_slow_version(seed):
    policy = build_policy(spaces.Box(-9, 9, (2,)), spaces.Discrete(ACTIONS), PolicySettings())
    policy.logits_head.kernel.assign(policy.logits_head.kernel * 200)  # far from uniform
    algorithm = A3C(policy, A3C.Settings(value_weight=0.7))
    batch = random_batch(seed)
    tensors = tf.nest.map_structure(tf.constant, batch)

    loss, metrics = algorithm.loss(tensors, {"entropy_weight": 0.2})

    output = policy(tensors["observations"], tensors["initial_state"], tensors["starts"])
    policy_loss, value_loss, entropy = slow_terms(
        output.logits.numpy(), output.values.numpy(), batch
    )
    assert {name: float(value) for name, value in metrics.items()} == pytest.approx(
        {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}, abs=1e-5
    )
    assert float(loss) == pytest.approx(policy_loss + 0.7 * value_loss - 0.2 * entropy, abs=1e-5)


def test_samples_follow_the_legal_probabilities():
    logits = tf.tile(tf.math.log([[1.0, 50.0, 3.0]]), [20_000, 1])
    samples = Categorical(logits, tf.constant([True, False, True])).sample(tf.constant([1, 2]))
    counts = np.bincount(samples, minlength=3)
    assert counts[1] == 0
    assert counts[0] / counts.sum() == pytest.approx(0.25, abs=0.01)
