"""Defines the `trainer` section of a config, for each built-in algorithm."""

import contextlib
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from a3c import plugins
from a3c.config.algorithm import CLASSES, TrainerSettings
from a3c.config.limits import MOST_REPEATS, MOST_SIMULATIONS, Repeats, ReplaySteps, Thousands
from a3c.config.replay import DQNSettings, SACSettings
from a3c.config.schedules import Schedule
from a3c.config.schema import Count, Fraction, NonNegative, Positive
from a3c.config.settings import Compilation
from a3c.runtime import import_tensorflow


class ActorCriticSettings(TrainerSettings):
    """Holds the settings of every algorithm that weighs a policy's and a value's loss."""

    gae_lambda: Fraction = 0.95
    """The λ of generalised advantage estimation. `1` gives plain n-step returns. In IMPALA, it
    is V-trace's λ."""
    value_weight: NonNegative = 0.25
    """The weight of the value's squared error."""
    entropy_weight: Schedule = Schedule(start=0.01)
    """The weight of the entropy bonus, as a number or a schedule."""
    normalize_advantages: bool = False
    """Scale advantages to zero mean and unit variance in each rollout."""


class A3CSettings(ActorCriticSettings):
    """Holds the settings of A3C, with those of UNREAL's auxiliary tasks."""

    TAKES_STALE_ROLLOUTS = False

    pixel_control_weight: NonNegative = 0
    """The weight of [UNREAL](a3c.md#unreal)'s pixel control. `0` turns the task off."""
    pixel_control_cells: Thousands = 10
    """Cells along each side of pixel control's grid."""
    pixel_control_discount: Fraction = 0.9
    """The discount of later pixel changes, for each step."""
    reward_prediction_weight: NonNegative = 0
    """The weight of reward prediction. `0` turns the task off."""
    value_replay_weight: NonNegative = 0
    """The weight of value replay. `0` turns the task off."""
    replay_steps: ReplaySteps = 2000
    """Steps of each environment that are kept for replay."""
    save_replay: bool = False
    """Keep the buffer for a resumption."""

    @property
    def uses_replay(self) -> bool:
        weights = self.pixel_control_weight, self.reward_prediction_weight, self.value_replay_weight
        return any(weights)

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.uses_replay and not 3 <= self.rollout_length <= self.replay_steps:
            raise ValueError("UNREAL's tasks need a rollout_length from 3 to replay_steps")
        return self


class PPOSettings(ActorCriticSettings):
    """Holds the settings of PPO."""

    rollout_length: Repeats = 64
    value_weight: NonNegative = 0.5
    entropy_weight: Schedule = Schedule(start=0)
    normalize_advantages: bool = True
    normalize_returns: bool = True
    learning_rate: Schedule = Schedule(start=1e-3)
    sync: bool = True

    epochs: Thousands = 4
    """Passes over each rollout."""
    minibatches: Repeats = 4
    """Updates in each pass."""
    sequence_length: Count | None = None
    """The length of the pieces that are shuffled. `null`: 16 for a recurrent policy, or else 1."""
    clip_range: Schedule = Schedule(start=0.2)
    """How far the policy's ratio may stray from 1. A number or a schedule."""
    value_clip_range: Positive | None = None
    """Clips the value's change, as `clip_range` does the policy's."""
    max_kl: Positive | None = None
    """An update whose KL divergence exceeds this is the last from its rollout."""

    @pydantic.model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if (self.sequence_length or 0) > self.rollout_length:
            raise ValueError(f"sequence_length cannot exceed rollout_length, {self.rollout_length}")
        return self


class IMPALASettings(ActorCriticSettings):
    """Holds the settings of IMPALA."""

    max_rho: Positive = 1
    """V-trace's cap on the importance ratio of a step's own error."""
    max_trace: Positive = 1
    """V-trace's cap on the ratios that carry errors backwards."""


class GAZSettings(ActorCriticSettings):
    """Holds the settings of Gumbel AlphaZero and self-competition."""

    DOMAIN = "planning"
    FIXED_ON_RESUME = (*TrainerSettings.FIXED_ON_RESUME, "method")

    value_weight: NonNegative = 1
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = 1
    compile: Compilation = "graph"  # XLA is no faster here, and takes seconds for each width

    method: Literal["ptp", "greedy_scalar", "vanilla", "nstep"] = "ptp"
    """What the value is trained towards: `ptp`, `greedy_scalar`, `vanilla` or `nstep`."""
    simulations: Annotated[Count, pydantic.Field(le=MOST_SIMULATIONS)] = 16
    """Simulations for each move in training."""
    considered_actions: Repeats = 8
    """Actions that are sampled at the root, for sequential halving."""
    value_scale: Positive = 1
    """The weight of values against logits: the paper's c_scale."""
    opponent_in_tree: Literal["greedy", "sampled"] = "greedy"
    """For `ptp`: the rival's real moves; or `sampled` from the learner's policy."""
    self_share: Fraction = 0.2
    """For `ptp`: the share of games in which the rival has the current weights."""
    bootstrap_moves: Count = 20
    """For `nstep`: how many moves later the search's value is taken as the target."""

    batch_size: Repeats = 256
    """Moves in an update."""
    updates_per_game: Annotated[Positive, pydantic.Field(le=MOST_REPEATS)] = 0.125
    """Updates that a worker makes for each game that it plays or receives."""
    replay_steps: ReplaySteps = 40_000
    """Moves in each worker's buffer."""
    min_replay_steps: Count = 2000
    """Moves that the buffer must hold before the first update."""
    save_replay: bool = False
    """Keep the buffer for a resumption."""
    augment: bool = True
    """Turn and mirror each sampled state, if its problem has `vectors`."""

    first_champion: Literal["random", "initial"] = "random"
    """The champion until the first arena, which comes before the first update: a `random` player,
    or the `initial` untrained network."""
    arena_games: Count = 400
    """Games between arena matches."""
    arena_instances: Repeats = 200
    """Instances in each arena match."""

    @property
    def has_rival(self) -> bool:
        return self.method in ("ptp", "greedy_scalar")

    def schedules(self) -> dict[str, Schedule]:
        return {"learning_rate": self.learning_rate}

    @pydantic.model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.min_replay_steps > self.replay_steps:
            raise ValueError("min_replay_steps cannot exceed replay_steps")
        return self


class BuiltIn(NamedTuple):
    """Names a built-in algorithm's class and its settings."""

    reference: str  # rather than the class, which needs TensorFlow
    settings: type[TrainerSettings]


ALGORITHMS = {
    "a3c": BuiltIn(CLASSES["a3c"], A3CSettings),
    "ppo": BuiltIn(CLASSES["ppo"], PPOSettings),
    "impala": BuiltIn(CLASSES["impala"], IMPALASettings),
    "dqn": BuiltIn(CLASSES["dqn"], DQNSettings),
    "sac": BuiltIn(CLASSES["sac"], SACSettings),
    "gaz": BuiltIn(CLASSES["gaz"], GAZSettings),
}


def settings_for(section: Any) -> TrainerSettings:
    """Checks a `trainer` section against the settings of the algorithm that it names."""
    if isinstance(section, TrainerSettings):
        return section
    return _settings_class(section).model_validate(section)


def policy_defaults(section: Any) -> dict[str, Any]:
    """Returns what the algorithm of an unchecked `trainer` section chooses for the `policy`."""
    with contextlib.suppress(ValueError):  # `settings_for` reports it, with the other errors
        is_checked = isinstance(section, TrainerSettings)
        return (section if is_checked else _settings_class(section)).POLICY_DEFAULTS
    return {}


def _settings_class(section: Any) -> Any:
    choice = section.get("algorithm", "a3c") if isinstance(section, dict) else "a3c"
    if isinstance(choice, str) and choice in ALGORITHMS:
        return ALGORITHMS[choice].settings
    if isinstance(choice, str) and plugins.is_reference(choice):
        import_tensorflow()  # quietly, before the user's module does
        choice = plugins.resolve(choice)
    if isinstance(choice, type) and not hasattr(choice, "Settings"):
        raise ValueError(f"algorithm: {choice.__name__} must be a subclass of Algorithm")
    return getattr(choice, "Settings", _AnySettings)


class _AnySettings(TrainerSettings):
    """Accepts any key, so that only the unknown algorithm is reported."""

    model_config = pydantic.ConfigDict(extra="ignore")
