"""Defines the domain of plain Gymnasium environments, with its defaults for A3C."""

from typing import Any

from gymnasium import Space

from a3c.config.schedules import Budget, Schedule
from a3c.spaces import is_image, leaves
from launcher.config.schema import Config
from launcher.domains.base import Domain
from launcher.runs import resume

_LEARNING_RATE, _ENTROPY_WEIGHT = 2e-3, 0.003


class GymnasiumDomain(Domain):
    """Gives A3C on vector observations the settings under which a solved task stays solved."""

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        trainer = config.trainer
        is_plain = trainer.algorithm == "a3c" and config.policy.network == "actor_critic"
        if not is_plain or any(map(is_image, leaves(observation_space))):
            return config
        defaults: dict[str, Any] = {"normalize_returns": True}
        if config.run.budget != Budget():  # a schedule needs a length
            defaults["learning_rate"] = Schedule(start=_LEARNING_RATE, end=0)
            defaults["entropy_weight"] = Schedule(start=_ENTROPY_WEIGHT, end=0)
        if stored := resume.stored_config(config.run):  # a run keeps those that it began with
            kept = {key: stored["trainer"][key] for key in defaults if key in stored["trainer"]}
            defaults = {key: getattr(type(trainer)(**kept), key) for key in kept}
        return config.model_copy(update={"trainer": trainer.with_defaults(defaults)})
