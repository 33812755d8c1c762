import gymnasium
import numpy as np
import pytest

from launcher.config.applicability import CONDITIONS, TaskFacts, ignored_changes
from launcher.config.errors import dotted_keys
from launcher.config.schema import Config
from launcher.loading.config import load_config
from tests.runs import ROOT, train

VECTOR = gymnasium.spaces.Box(-1, 1, (4,))
FRAMES = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
ALWAYS_APPLY = {
    "env": "id kwargs skipped_wrappers vectorization compiled",
    "policy": "network kwargs initial_std",
    "trainer": "algorithm kwargs value_weight optimizer learning_rate optimizer_epsilon "
    "max_gradient_norm sync compile pixel_control_weight reward_prediction_weight "
    "value_replay_weight epochs minibatches sequence_length clip_range value_clip_range max_kl "
    "max_rho max_trace method simulations considered_actions value_scale batch_size "
    "updates_per_game min_replay_steps augment updates_per_step n_steps epsilon epsilon_spread "
    "target_period target_share huber_delta priority_exponent actor_learning_rate "
    "temperature_learning_rate warm_epsilon",
    "cluster": "num_envs spec gpus pin_cores stall_secs trusted_interface",
    "run": "log_dir max_env_steps max_secs save_secs save_steps keep_last keep_every log_level "
    "seed initial_ckpt_dir mirror callbacks",
    "evaluation": "env_kwargs every_secs every_steps first_step target patience",
    "test": "env_kwargs files simulations",
    "actors": "count transport address rollouts compress max_message_mb batch_size capacity "
    "max_age",
    "self_play": "past_share",
    "sweep": "parameters trials seeds metric prune parallel",
    "walk_forward": "train test expanding warm_start seeds",
}


def warnings_for(overrides, space=VECTOR):
    config = load_config({"env": {"id": "CartPole-v1"}}, overrides)
    return ignored_changes(config, TaskFacts("gymnasium", space))


def test_every_key_says_when_it_applies():
    always = {f"{section}.{n}" for section, names in ALWAYS_APPLY.items() for n in names.split()}
    conditional = {key for condition in CONDITIONS for key in condition.keys if "." in key}
    assert {key for key in dotted_keys(Config) if key.count(".") == 1} == always | conditional
    assert not always & conditional


@pytest.mark.parametrize(
    ("change", "space", "cure"),
    [
        ({"policy.core_size": 8}, VECTOR, {"policy.core": "gru"}),
        ({"policy.encoder_kwargs": {"a": 1}}, VECTOR, {"policy.encoder": "keras.layers:Dense"}),
        ({"policy.center_images": False}, VECTOR, {"policy.center_images": True}),
        ({"policy.bfloat16": True}, VECTOR, {"policy.bfloat16": False}),
        ({"policy.hidden_sizes": [8]}, FRAMES, {"policy.encoder": "dense"}),
        ({"policy.activation": "elu"}, FRAMES, {"policy.encoder": "dense"}),
        ({"policy.normalize_observations": True}, FRAMES, {"policy.normalize_observations": False}),
        ({"cluster.num_workers": 8, "cluster.num_ps": 0}, VECTOR, {"cluster.num_ps": 1}),
        ({"run.initial_ckpt_partial": True}, VECTOR, {"run.initial_ckpt_dir": "old"}),
        ({"run.tag": "mine", "run.log_dir": "run"}, VECTOR, {"run.log_dir": None}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_setting_without_effect_is_warned_of_until_it_has_one(change, space, cure):
    (warning,) = warnings_for(change, space)
    assert warning.startswith(f"{next(iter(change))} has no effect: it applies only if")
    assert warnings_for(change | cure, space) == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_no_example_has_a_setting_without_effect(path):
    warnings = ignored_changes(load_config(path), TaskFacts())
    assert [warning for warning in warnings if "avx512_bf16" not in warning] == []


@pytest.mark.slow
def test_a_run_logs_the_warning_and_trains(capfd):
    assert train(policy={"core_size": 8}).env_steps >= 200
    assert "policy.core_size has no effect" in "".join(capfd.readouterr())
