"""Finds the weights in `run.initial_ckpt_dir`, and the settings that come along with them."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gymnasium import Space

from a3c.config.settings import PolicySettings
from a3c.errors import InputError, as_input_error
from a3c.storage.checkpoints import latest_checkpoint, step_of
from a3c.storage.saved_run import SavedRun
from a3c.storage.secrets import check_none_hidden
from a3c.storage.yaml import read_yaml
from launcher.config.schema import Config, RunSettings
from launcher.runs.remote import as_local
from launcher.runs.resume import describe_model

# These change what a network computes, and so a warm start would misread weights that fit.
_MEANING_OF_WEIGHTS = ("activation", "normalize_layers", "normalize_observations")


@dataclass(frozen=True)
class WarmStart:
    """Holds a checkpoint to start from, and what is known of the run that saved it."""

    checkpoint: Path
    earlier: dict[str, Any]  # that run's model, `trainer` and budget. Empty for bare checkpoints

    @classmethod
    def find(cls, settings: RunSettings) -> Self | None:
        """Looks in a run directory, or its `checkpoints/` or `best/`, here or at a URL."""
        if settings.initial_ckpt_dir is None:
            return None
        check_none_hidden(settings.initial_ckpt_dir, "run.initial_ckpt_dir")
        with as_input_error("run.initial_ckpt_dir", (InputError, OSError)):
            directory = as_local(settings.initial_ckpt_dir)
            checkpoint = latest_checkpoint(directory) or SavedRun(directory).checkpoint()
        earlier: dict[str, Any] = {}
        with contextlib.suppress(ValueError, LookupError, TypeError):  # it may have been edited
            earlier |= (run := SavedRun(checkpoint.parents[1])).read_model()
            config = read_yaml(run.config_path)
            earlier |= {"trainer": dict(config["trainer"]), "steps": config["run"]["max_env_steps"]}
        return cls(checkpoint, earlier)

    @classmethod
    def find_if_here(cls, settings: RunSettings) -> Self | None:
        """Returns None in place of an error, which the chief's host reports if it needs them."""
        with contextlib.suppress(InputError):
            return cls.find(settings)
        return None

    @property
    def network(self) -> Any:
        return self.earlier.get("policy", {}).get("network", PolicySettings().network)

    @property
    def keeps_normalizers(self) -> bool:
        return self.earlier.get("env", {}).get("skipped_wrappers") == []

    def defaults(self, config: Config) -> dict[str, Any]:
        """Returns the settings that decide what the weights mean, and refuses any others."""
        if not self.earlier:  # most networks have no statistics
            return {"policy.normalize_observations": False}
        before = PolicySettings().as_data() | self.earlier["policy"]
        for key in _MEANING_OF_WEIGHTS:
            now = getattr(config.policy, key)
            is_other = config.policy.is_given(key) and now != before[key]
            if is_other and not config.run.initial_ckpt_partial:
                raise InputError(
                    f"run.initial_ckpt_dir: its weights were trained with policy.{key}: "
                    f"{before[key]}, and would act differently with {now}. To load them anyway, "
                    "set run.initial_ckpt_partial"
                )
        trainer = self.earlier.get("trainer", {})
        kept = (
            config.trainer.FROM_WARM_START
            if trainer.get("algorithm") == config.trainer.algorithm
            else ()
        )
        defaults = {f"trainer.{key}": trainer[key] for key in kept if key in trainer}
        return defaults | {f"policy.{key}": before[key] for key in _MEANING_OF_WEIGHTS}

    def trainer_values(self, config: Config, spaces: tuple[Space, Space]) -> dict[str, Any]:
        """Returns what the algorithm changes if it gets a whole agent, and not just some layers."""
        earlier, model = self.earlier, describe_model(config, None, *spaces)
        shapes = ("policy", "observation_space", "action_space")
        if config.run.initial_ckpt_partial and any(earlier.get(k) != model[k] for k in shapes):
            return {}
        values = config.trainer.warm_start_values(
            earlier.get("trainer", {}), step_of(self.checkpoint), earlier.get("steps")
        )
        return {f"trainer.{key}": value for key, value in values.items()}
