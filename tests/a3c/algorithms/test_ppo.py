import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from a3c import PPO
from a3c.algorithms.returns import generalized_advantages
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from tests.a3c.acting.test_runner import make_runner
from tests.a3c.algorithms.test_a3c_loss import ACTIONS, B, T, random_batch
from tests.tiny_envs import Errand


def slow_terms(logits, values, batch, reach, value_reach):
    terms = []
    for t, b in zip(*np.nonzero(batch["valid"]), strict=True):
        weights = np.exp(logits[t, b]) * batch["masks"][t, b]
        ratio = weights[batch["actions"][t, b]] / weights.sum() / np.exp(batch["log_probs"][t, b])
        advantage, target, old = (batch[key][t, b] for key in ("advantages", "returns", "values"))
        capped = min(ratio, 1 + reach) if advantage > 0 else max(ratio, 1 - reach)
        estimates = [values[t, b]]
        if value_reach:
            estimates.append(old + np.clip(values[t, b] - old, -value_reach, value_reach))
        error = max((estimate - target) ** 2 for estimate in estimates)
        terms.append(
            [-capped * advantage, error, ratio - 1 - np.log(ratio), abs(ratio - 1) > reach]
        )
    names = "policy_loss", "value_loss", "kl", "clipped_share"
    return dict(zip(names, np.mean(terms, axis=0), strict=True))


@pytest.mark.parametrize(("seed", "value_reach"), [(0, None), (1, 0.3), (2, 0.3)])
def test_loss_matches_a_slow_version(seed, value_reach):
    policy = build_policy(spaces.Box(-9, 9, (2,)), spaces.Discrete(ACTIONS), PolicySettings())
    policy.logits_head.kernel.assign(policy.logits_head.kernel * 100)
    rng = np.random.default_rng(seed)
    batch = random_batch(seed) | {
        "log_probs": np.log(rng.uniform(0.2, 0.6, (T, B))).astype("float32"),
        "values": rng.normal(size=(T, B)).astype("float32"),
    }
    tensors = tf.nest.map_structure(tf.constant, batch)
    algorithm = PPO(policy, PPO.Settings(value_weight=0.7, value_clip_range=value_reach))

    loss, metrics = algorithm.loss(tensors, {"entropy_weight": 0.1, "clip_range": 0.25})

    output = policy(tensors["observations"], tensors["initial_state"], tensors["starts"])
    slow = slow_terms(output.logits.numpy(), output.values.numpy(), batch, 0.25, value_reach)
    assert 0 < slow["clipped_share"] < 1
    assert {name: float(metrics[name]) for name in slow} == pytest.approx(slow, abs=1e-5)
    total = slow["policy_loss"] + 0.7 * slow["value_loss"] - 0.1 * float(metrics["entropy"])
    assert float(loss) == pytest.approx(total, abs=1e-5)


def batches_of(policy, rollout, kl=0.0, **settings):
    batches = []
    algorithm = PPO(policy, PPO.Settings(normalize_advantages=False, **settings))
    algorithm.learn(rollout, lambda batch: batches.append(batch) or {"kl": kl * len(batches)})
    return algorithm, batches


@pytest.fixture(scope="module")
def recurrent():
    runner, policy = make_runner(Errand, length=11, core="lstm")
    return policy, runner.next_rollout(version=0)


def test_sequences_start_from_their_stored_state_with_advantages_from_before_the_cut(recurrent):
    policy, rollout = recurrent
    algorithm, batches = batches_of(policy, rollout, sequence_length=4, epochs=1, minibatches=2)

    assert [batch["valid"].shape for batch in batches] == [(4, 3), (4, 3)]
    arrays = rollout.rewards, rollout.values, rollout.next_values, rollout.ended
    whole = generalized_advantages(*arrays, discount=0.99, gae_lambda=0.95)
    seen = np.concatenate([batch["advantages"][batch["valid"]] for batch in batches])
    assert sorted(seen) == sorted(whole.ravel())  # each step once, and the padding never
    for batch in batches:
        tensors = tf.nest.map_structure(tf.constant, batch)
        output = policy(tensors["observations"], tensors["initial_state"], tensors["starts"])
        values = (batch["returns"] - batch["advantages"])[batch["valid"]]
        assert output.values.numpy()[batch["valid"]] == pytest.approx(values, abs=1e-5)
        _, metrics = algorithm.loss(tensors, {"entropy_weight": 0, "clip_range": 1e-4})
        assert metrics["clipped_share"] == 0


def test_the_kl_stop_ends_the_epochs(recurrent):
    assert len(batches_of(*recurrent, kl=0.01, epochs=5, minibatches=2)[1]) == 10
    assert len(batches_of(*recurrent, kl=0.01, epochs=5, minibatches=2, max_kl=0.025)[1]) == 3


def test_an_unused_head_gets_no_gradient(recurrent):
    policy, rollout = recurrent
    algorithm, (batch,) = batches_of(policy, rollout, epochs=1, minibatches=1)
    target = policy.actions.leaves[0]
    assert (batch["used"][..., 0] == (batch["actions"]["verb"] == Errand.GO)).all()

    def target_gradient(valid):
        tensors = tf.nest.map_structure(tf.constant, batch | {"valid": valid})
        with tf.GradientTape() as tape:
            loss, _ = algorithm.loss(tensors, {"entropy_weight": 1.0, "clip_range": 0.2})
        return tape.gradient(loss, policy.logits_head.bias).numpy()[target.logits]

    assert target_gradient(batch["used"][..., 0]).any()
    assert not target_gradient(~batch["used"][..., 0]).any()
