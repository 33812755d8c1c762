import typing
from typing import Annotated

import gymnasium
import numpy as np
import pytest

from a3c.config.schema import Needs, OnlyIf
from a3c.config.trainer import TrainerSettings
from launcher import Domain, InputError
from launcher.config.applicability import ignored_changes
from launcher.config.schema import Config
from launcher.loading.config import load_config
from tests.runs import ROOT, train

VECTOR = gymnasium.spaces.Box(-1, 1, (4,))
FRAMES = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
ALWAYS_APPLY = {
    "env": "id kwargs skipped_wrappers vectorization compiled",
    "policy": "network kwargs initial_std",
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
    return ignored_changes(config, domain=Domain(), observation_space=space)


def test_every_key_says_when_it_applies():
    assert Config.model_fields.keys() == {*ALWAYS_APPLY, "trainer"}  # whose keys are a plug-in's
    for section, always in ALWAYS_APPLY.items():
        kind = Config.model_fields[section].annotation
        kind = next(iter(typing.get_args(kind)), kind)
        assert {n for n in kind.model_fields if not kind.conditions(n)} == set(always.split())


class Noisy:
    class Settings(TrainerSettings):
        sync_timeout: float = 5
        noise: float = 0
        decay: Annotated[float, Needs("there is noise", lambda c: c.trainer.noise)] = 1
        blur: Annotated[int, OnlyIf("it sees images", lambda c: c.observation_space == FRAMES)] = 0


def test_a_plug_in_has_conditions_of_its_own_and_keeps_those_of_its_bases():
    own = {"trainer.algorithm": Noisy}
    for key in ("trainer.decay", "trainer.sync_timeout"):
        with pytest.raises(InputError, match=f"{key} would be ignored"):
            warnings_for(own | {key: 0.5})
    own |= {"trainer.noise": 1, "trainer.decay": 0.5, "trainer.blur": 2}
    assert warnings_for(own) == ["trainer.blur has no effect: it applies only if it sees images"]
    assert warnings_for(own, FRAMES) == warnings_for(own, space=None) == []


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
    warnings = ignored_changes(load_config(path))
    assert [warning for warning in warnings if "avx512_bf16" not in warning] == []


@pytest.mark.slow
def test_a_run_logs_the_warning_and_trains(capfd):
    assert train(policy={"core_size": 8}).env_steps >= 200
    assert "policy.core_size has no effect" in "".join(capfd.readouterr())
