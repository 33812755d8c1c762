"""The built-in algorithms and their settings. Imports without TensorFlow."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from a3c import plugins
from a3c.runtime import import_tensorflow
from a3c.schedules import Schedule
from a3c.schema import Count, Fraction, NonNegative, Positive
from a3c.settings import Compilation, TrainerSettings

MOST_SIMULATIONS = 10_000


class A3CSettings(TrainerSettings):
    TAKES_STALE_ROLLOUTS = False

    pixel_control_weight: NonNegative = 0
    pixel_control_cells: Count = 10
    pixel_control_discount: Fraction = 0.9
    reward_prediction_weight: NonNegative = 0
    value_replay_weight: NonNegative = 0
    replay_steps: Count = 2000

    @property
    def uses_replay(self) -> bool:
        weights = self.pixel_control_weight, self.reward_prediction_weight, self.value_replay_weight
        return any(weights)

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if not self.pixel_control_weight:
            names = "pixel_control_cells", "pixel_control_discount"
            self.refuse_changes(*names, unless="pixel_control_weight is above 0")
        if not self.uses_replay:
            self.refuse_changes("replay_steps", unless="one of UNREAL's tasks has a weight")
        elif not 3 <= self.rollout_length <= self.replay_steps:
            raise ValueError("UNREAL's tasks need a rollout_length from 3 to replay_steps")
        return self


class PPOSettings(TrainerSettings):
    rollout_length: Count = 64
    value_weight: NonNegative = 0.5
    entropy_weight: Schedule = Schedule(start=0)
    normalize_advantages: bool = True
    normalize_returns: bool = True
    learning_rate: Schedule = Schedule(start=1e-3)
    sync: bool = True

    epochs: Count = 4
    minibatches: Count = 4
    sequence_length: Count | None = None
    clip_range: Schedule = Schedule(start=0.2)
    value_clip_range: Positive | None = None
    max_kl: Positive | None = None

    @pydantic.model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if (self.sequence_length or 0) > self.rollout_length:
            raise ValueError(f"sequence_length cannot exceed rollout_length, {self.rollout_length}")
        return self


class IMPALASettings(TrainerSettings):
    max_rho: Positive = 1
    max_trace: Positive = 1


class GAZSettings(TrainerSettings):
    PLANS = True
    FIXED_ON_RESUME = (*TrainerSettings.FIXED_ON_RESUME, "method")

    value_weight: NonNegative = 1
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = 1
    compile: Compilation = "graph"  # XLA is no faster here, and takes seconds for each width

    method: Literal["ptp", "greedy_scalar", "vanilla", "nstep"] = "ptp"
    simulations: Annotated[Count, pydantic.Field(le=MOST_SIMULATIONS)] = 16
    considered_actions: Count = 8
    value_scale: Positive = 1
    opponent_in_tree: Literal["greedy", "sampled"] = "greedy"
    self_share: Fraction = 0.2
    bootstrap_moves: Count = 20

    batch_size: Count = 256
    updates_per_game: Positive = 0.125
    replay_steps: Count = 40_000
    min_replay_steps: Count = 2000
    save_replay: bool = False
    augment: bool = True

    first_champion: Literal["random", "initial"] = "random"
    arena_games: Count = 400
    arena_instances: Count = 200

    @property
    def has_rival(self) -> bool:
        return self.method in ("ptp", "greedy_scalar")

    def schedules(self) -> dict[str, Schedule]:
        return {"learning_rate": self.learning_rate}

    @pydantic.model_validator(mode="after")
    def _check_method(self) -> Self:
        others = "rollout_length", "discount", "gae_lambda", "entropy_weight"
        self.refuse_changes(
            *others, "normalize_advantages", "normalize_returns", unless="the algorithm is another"
        )
        if self.method != "ptp":
            self.refuse_changes("opponent_in_tree", "self_share", unless="method is ptp")
        if self.method != "nstep":
            self.refuse_changes("bootstrap_moves", unless="method is nstep")
        if not self.has_rival:
            arena = "first_champion", "arena_games", "arena_instances"
            self.refuse_changes(*arena, unless="method is ptp or greedy_scalar")
        if self.min_replay_steps > self.replay_steps:
            raise ValueError("min_replay_steps cannot exceed replay_steps")
        return self


class BuiltIn(NamedTuple):
    reference: str  # rather than the class, which needs TensorFlow
    settings: type[TrainerSettings]


ALGORITHMS = {
    "a3c": BuiltIn("a3c.algorithms.a3c:A3C", A3CSettings),
    "ppo": BuiltIn("a3c.algorithms.ppo:PPO", PPOSettings),
    "impala": BuiltIn("a3c.algorithms.impala:IMPALA", IMPALASettings),
    "gaz": BuiltIn("a3c.algorithms.gaz:GAZ", GAZSettings),
}


def settings_for(section: Any) -> TrainerSettings:
    """Checks a `trainer` section against the settings of the algorithm that it names."""
    if isinstance(section, TrainerSettings):
        return section
    choice = section.get("algorithm", "a3c") if isinstance(section, dict) else "a3c"
    return _settings_class(choice).model_validate(section)


def _settings_class(choice: Any) -> Any:
    if isinstance(choice, str) and choice in ALGORITHMS:
        return ALGORITHMS[choice].settings
    if isinstance(choice, str) and plugins.is_reference(choice):
        import_tensorflow()  # quietly, before the user's module does
        choice = plugins.resolve(choice)
    if isinstance(choice, type) and not hasattr(choice, "Settings"):
        raise ValueError(f"algorithm: {choice.__name__} must be a subclass of Algorithm")
    return getattr(choice, "Settings", _AnySettings)


class _AnySettings(TrainerSettings):
    """For an algorithm that does not exist, so that only that is reported."""

    model_config = pydantic.ConfigDict(extra="ignore")
