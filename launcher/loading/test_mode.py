"""Implements `--test-mode`, which runs a config's cluster and trainer on a short, known task."""

import time
from pathlib import Path

from a3c.config.settings import PolicySettings
from envs.vector.atari import is_atari
from launcher.config.schema import Config, EnvSettings, RunSettings
from launcher.domains import environments

_STEPS = 5_000
_PONG = EnvSettings(id="ALE/Pong-v5", kwargs={"img_height": 42, "img_width": 42})


def for_test_mode(config: Config) -> Config:
    """Returns the config with a small budget, and on Pong unless its algorithm cannot play that."""
    real = config.run
    beside = real.log_dir.with_name(f"{real.log_dir.name}-test-mode") if real.log_dir else None
    run = RunSettings(
        log_dir=(beside or Path("runs/test-mode")) / time.strftime("%Y%m%d-%H%M%S"),
        max_env_steps=min(_STEPS, real.max_env_steps or _STEPS),
        max_secs=real.max_secs,
        log_level=real.log_level,
        seed=real.seed,
    )
    trainer = config.trainer
    needs_own_task = any([trainer.DOMAIN, trainer.demonstrations, getattr(trainer, "hindsight", 0)])
    can_play_pong = trainer.TAKES_DISCRETE_ACTIONS and not needs_own_task
    if not can_play_pong or is_atari(environments.find(config.env)):
        return config.model_copy(update={"run": run, "evaluation": None, "test": None})
    policy = PolicySettings(core=config.policy.core, core_size=config.policy.core_size)
    changes = {"env": _PONG, "policy": policy, "run": run, "evaluation": None}
    return config.model_copy(update=changes | {"self_play": None, "test": None})
