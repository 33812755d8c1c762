import re

import pytest
import tensorflow as tf

from a3c.parameters.optimizers import OPTIMIZERS, Step
from launcher import InputError, Launcher
from launcher.config import other_libraries
from launcher.config.errors import dotted_keys
from launcher.config.schema import Config


@pytest.mark.parametrize(
    ("key", "ours"),
    [
        ("trainer.n_steps", "trainer.rollout_length"),
        ("trainer.target_kl", "trainer.max_kl"),
        ("trainer.rms_prop_eps", "trainer.optimizer_epsilon to the square"),
        ("trainer.gamma", "trainer.discount"),
        ("gamma", "trainer.discount"),
        ("trainer.LR", "trainer.learning_rate"),
        ("trainer.ent-coef", "trainer.entropy_weight"),
        ("trainer.batch_size", "trainer.minibatches"),
        ("run.total_timesteps", "run.max_env_steps"),
        ("trainer.model_gamma", "trainer.discount"),
    ],
)
def test_another_librarys_key_is_answered_with_ours(key, ours):
    with pytest.raises(InputError, match=f"{key}: .*{ours}"):
        Launcher({"env": {"id": "CartPole-v1"}}, overrides={key: 1, "trainer.algorithm": "ppo"})


@pytest.mark.parametrize("size", [1e-8, 1e-5, 1.0])
def test_the_hint_for_rms_prop_eps_gives_nearly_pytorchs_steps(size):
    """PyTorch divides by sqrt(v) + eps, which is within a factor of √2 of sqrt(v + eps²)."""
    step, arguments = Step(1.0, 1e-10, 1.0), map(tf.constant, (size, 0.0, size**2))
    weight, _ = OPTIMIZERS["rmsprop"].apply(step, *arguments)
    assert 0.999 < -weight.numpy() / (size / (size + 1e-5)) < 1.415


def test_btgyms_arguments_are_answered_too():
    with pytest.raises(InputError, match=r"start_cash .*use cash"):
        Launcher({"env": {"id": "Trading-v0", "kwargs": {"start_cash": 1}}}).run()


def test_the_hints_name_only_keys_that_exist():
    text = " ".join(other_libraries._COUNTERPARTS.values())
    named = re.findall(r"\b(?:env|policy|trainer|cluster|run|evaluation)\.\w+", text)
    assert len(named) > 50
    assert not set(named) - set(dotted_keys(Config))
