"""Defines the domain of plain Gymnasium environments, with its defaults for vectors."""

from gymnasium import Space

from a3c.actions import ActionLayout
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.schedules import Budget
from a3c.config.settings import PolicySettings
from a3c.spaces import is_image, is_unscaled, leaves
from launcher.config.schema import Config, EvaluationSettings
from launcher.domains import environments
from launcher.domains.base import Domain


class GymnasiumDomain(Domain):
    """Gives an algorithm its defaults for vector observations, if it has any, and normalises.

    It also keeps each run's best weights.
    """

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        config = config.with_defaults({"evaluation": EvaluationSettings(every_secs="auto")})
        parts = list(leaves(observation_space))
        is_continuous = all(ActionLayout(environments.probe_spaces(config.env)[1]).is_continuous)
        trainer = config.trainer.defaults_for_vectors(config.run.budget != Budget(), is_continuous)
        usual = config.trainer.POLICY_DEFAULTS.get("network", PolicySettings().network)
        if (
            not trainer
            or config.policy.network not in (usual, "central_critic")
            or any(map(is_image, parts))
        ):
            return config
        # A user's encoder may read the numbers as they are, such as to look up an embedding.
        encoders = encoder_kinds(choose_encoders(observation_space, config.policy.encoder))
        normalizes = any(map(is_unscaled, parts)) and "own" not in encoders
        defaults = {f"trainer.{key}": value for key, value in trainer.items()}
        return config.with_defaults(defaults | {"policy.normalize_observations": normalizes})
