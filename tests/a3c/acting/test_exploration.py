"""An algorithm's way of acting, natively and in TensorFlow."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

from a3c import Exploration
from a3c.acting.selector import ActionSelector, decide
from a3c.config.settings import PolicySettings
from a3c.networks.policy import build_policy
from tests.a3c.native.test_native import random_policy

SPACE, COUNT = Box(-1, 1, (3,)), 6000


def act(policy, compilation, exploration, masks=None):
    selector = ActionSelector(
        policy, seed=0, compilation=compilation, needs_values=False, explore=lambda: exploration
    )
    selector.refresh()
    assert selector.is_native(COUNT) == (compilation == "auto")
    inputs = np.ones((COUNT, 3), "float32"), policy.initial_state(COUNT), np.ones(COUNT, bool)
    return selector(*inputs, masks), decide(policy, *inputs, masks, None)


@pytest.mark.parametrize("compilation", ["auto", "graph"])
def test_each_environment_takes_its_share_of_random_legal_actions(compilation):
    space = Tuple([Discrete(4), Box(0, 10, ())])
    policy = random_policy(SPACE, space, np.random.default_rng(0), hidden_sizes=[4])
    masks = np.tile([True, False, True, True, True], (COUNT, 1))
    epsilons = np.repeat([0, 0.6], COUNT // 2)
    chosen, greedy = act(policy, compilation, Exploration(greedy=True, epsilon=epsilons), masks)

    (options, amounts), (best, usual) = chosen.actions, map(np.array, greedy.actions)
    is_random = ~np.isclose(amounts, usual, atol=1e-5)
    assert is_random.reshape(2, -1).mean(axis=1) == pytest.approx([0, 0.6], abs=0.03)
    assert (options == best)[~is_random].all()
    shares = np.bincount(options[is_random]) / is_random.sum()
    assert shares == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.04)
    assert np.quantile(amounts[is_random], [0.1, 0.9]) == pytest.approx([1, 9], abs=0.3)


@pytest.mark.parametrize("compilation", ["auto", "graph"])
def test_a_squashed_policy_samples_the_tanh_of_its_normal(compilation):
    rng, options = np.random.default_rng(0), {"hidden_sizes": [4], "network": "soft_actor_critic"}
    policy = random_policy(SPACE, Box(2, 6, (2,)), rng, **options)
    logits = policy.run_batch(np.ones((COUNT, 3), "float32"))[0]
    means, log_stds = logits.numpy()[0].reshape(2, 2)

    chosen, _ = act(policy, compilation, Exploration())
    unsquashed = np.arctanh(chosen.samples[0].astype(float))
    assert unsquashed.mean(axis=0) == pytest.approx(means, abs=0.05)
    assert unsquashed.std(axis=0) == pytest.approx(np.exp(log_stds), rel=0.04)
    assert chosen.actions == pytest.approx(4 + 2 * chosen.samples[0], abs=1e-5)
    log_probs = policy.distribution(logits, None).log_probs(np.float32(chosen.samples[0]))
    assert chosen.log_probs == pytest.approx(log_probs.numpy(), abs=5e-3)

    chosen, _ = act(policy, compilation, Exploration(greedy=True))
    assert chosen.actions[0] == pytest.approx(4 + 2 * np.tanh(means), abs=1e-5)


@pytest.mark.parametrize("compilation", ["auto", "graph"])
@pytest.mark.parametrize("network", ["actor_critic", "soft_actor_critic"])
def test_noise_is_added_to_the_action_within_its_bounds(network, compilation):
    policy = build_policy(SPACE, Box(2, 6, (2,)), PolicySettings(hidden_sizes=[], network=network))
    policy.logits_head.bias.value[:2].assign([0.0, 1.0 if network == "actor_critic" else 9.0])
    chosen, greedy = act(policy, compilation, Exploration(greedy=True, noise=0.2))
    middle, edge = (chosen.actions - greedy.actions.numpy()).T
    assert (middle.mean(), middle.std()) == pytest.approx((0, 0.4), abs=0.02)
    assert np.mean(edge < -0.4) == pytest.approx(0.16, abs=0.02)
    assert chosen.actions.max() == 6
    assert (chosen.samples[0].max() == 1) == (network == "soft_actor_critic")


@pytest.mark.parametrize("compilation", ["auto", "graph"])
def test_held_noise_keeps_its_distribution_and_lasts_as_promised(compilation):
    policy = build_policy(SPACE, Box(-1, 1, ()), PolicySettings(hidden_sizes=[]))
    selector = ActionSelector(policy, seed=0, compilation=compilation, noise_steps=8)
    inputs = np.zeros((6, 3), "float32"), policy.initial_state(6), np.ones(6, bool), None
    noise = np.array([selector(*inputs).samples[0] for _ in range(2500)])
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.06)
    assert abs(np.corrcoef(noise.T) - np.eye(6)).max() < 0.2
    lengths = np.diff(np.flatnonzero(np.diff(noise[:, 0])))
    lasting = [(lengths >= steps).mean() for steps in (2, 4, 8, 9)]
    assert lasting == pytest.approx([1 / 2, 1 / 4, 1 / 8, 0], abs=0.05)


def test_only_a_mean_beyond_a_bound_is_penalised():
    space = Tuple([Box(0, 10, (2,)), Box(-np.inf, np.inf, ())])
    policy = build_policy(SPACE, space, PolicySettings(hidden_sizes=[]))
    means = np.array([[0.9, -1, 7], [1.5, -3, 7]], "float32")
    assert policy.distribution(means, None).excess().numpy().tolist() == [0, 4.25]
