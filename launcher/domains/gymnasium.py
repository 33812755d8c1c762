"""Defines the domain of plain Gymnasium environments, with its defaults for A3C."""

from typing import Any

from gymnasium import Space

from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.schedules import Budget, Schedule
from a3c.spaces import is_image, is_unscaled, leaves
from launcher.config.schema import Config
from launcher.domains.base import Domain

# At a constant rate, A3C often loses a task that it has solved.
_ANNEALED = {
    "learning_rate": Schedule(start=1e-3, end=0),
    "entropy_weight": Schedule(start=0.003, end=0),
}


class GymnasiumDomain(Domain):
    """Gives A3C on vector observations normalisation, and rates that fall to zero."""

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        parts = list(leaves(observation_space))
        is_plain = config.trainer.algorithm == "a3c" and config.policy.network == "actor_critic"
        if not is_plain or any(map(is_image, parts)):
            return config
        trainer: dict[str, Any] = {"normalize_returns": True}
        if config.run.budget != Budget():  # a schedule needs a length
            trainer |= _ANNEALED
        # A user's encoder may read the numbers as they are, such as to look up an embedding.
        encoders = encoder_kinds(choose_encoders(observation_space, config.policy.encoder))
        normalizes = any(map(is_unscaled, parts)) and "own" not in encoders

        policy = config.policy.with_defaults({"normalize_observations": normalizes})
        changes = {"policy": policy, "trainer": config.trainer.with_defaults(trainer)}
        return config.model_copy(update=changes)
