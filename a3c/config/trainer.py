"""Defines the `trainer` section of a config, for each built-in algorithm."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic

from a3c import plugins
from a3c.config.schedules import Schedule
from a3c.config.schema import Arguments, Count, Fraction, NonNegative, Positive, Section, plugin
from a3c.config.settings import Compilation
from a3c.runtime import import_tensorflow

MOST_SIMULATIONS = 10_000


def _check_algorithm(value: Any) -> Any:
    choice = plugin(*ALGORITHMS)(value)
    names = (name for name, known in ALGORITHMS.items() if known.reference == choice)
    return next(names, choice)  # a built-in class is stored by its name, which cannot move


class TrainerSettings(Section):
    """What every algorithm has. Each adds its own, and may change the defaults."""

    TAKES_STALE_ROLLOUTS: ClassVar[bool] = True
    PLANS: ClassVar[bool] = False
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")

    algorithm: Annotated[Any, pydantic.AfterValidator(_check_algorithm)] = "a3c"
    """[`a3c`](a3c.md), [`ppo`](ppo.md), [`impala`](impala.md), [`gaz`](planning.md), or [your
    own](extending.md)."""
    kwargs: Arguments = {}
    """Arguments of your own algorithm."""
    rollout_length: Count = 20
    """Steps of each environment in a rollout."""
    discount: Fraction = 0.99
    """Of later rewards, for each step."""
    gae_lambda: Fraction = 0.95
    """`1` gives plain n-step returns. In IMPALA, V-trace's λ."""
    value_weight: NonNegative = 0.25
    """The weight of the value's squared error."""
    entropy_weight: Schedule = Schedule(start=0.01)
    """Of the bonus for entropy. A number or a schedule."""
    normalize_advantages: bool = False
    """To zero mean and unit variance in each rollout."""
    normalize_returns: bool = False
    """See [normalisation](networks.md#normalisation)."""
    optimizer: Literal["adam", "rmsprop", "muon"] = "adam"
    """`adam` (0.9, 0.999), `rmsprop` (decay 0.99) or [`muon`](networks.md#muon)."""
    learning_rate: Schedule = Schedule(start=7e-4)
    """A number or a schedule."""
    optimizer_epsilon: Positive = 1e-5
    """RMSProp's is inside the square root, as in the A3C paper."""
    max_gradient_norm: Positive | None = 0.5
    """`null` turns clipping off."""
    sync: bool = False
    """[Synchronous updates](synchronous.md)."""
    sync_timeout: Positive = 30
    """Seconds to wait for another worker, beyond the time that this one's own work took."""
    compile: Compilation = "auto"
    """`xla`, `graph`, or `eager` for a debugger. `auto`: XLA, unless the network has convolutions
    or XLA cannot compile it."""

    @pydantic.model_validator(mode="after")
    def _check_sync(self) -> Self:
        if not self.sync:
            self.refuse_changes("sync_timeout", unless="sync is true")
        return self

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}


class A3CSettings(TrainerSettings):
    TAKES_STALE_ROLLOUTS = False

    pixel_control_weight: NonNegative = 0
    """Above 0, turns on that task of [UNREAL](a3c.md#unreal)."""
    pixel_control_cells: Count = 10
    """Along each side of the grid."""
    pixel_control_discount: Fraction = 0.9
    """Of later changes, for each step."""
    reward_prediction_weight: NonNegative = 0
    """Above 0, turns on that task."""
    value_replay_weight: NonNegative = 0
    """Above 0, turns on that task."""
    replay_steps: Count = 2000
    """Kept for each environment."""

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
    """Passes over each rollout."""
    minibatches: Count = 4
    """Updates in each pass."""
    sequence_length: Count | None = None
    """The length of the pieces that are shuffled. `null`: 16 for a recurrent policy, or else 1."""
    clip_range: Schedule = Schedule(start=0.2)
    """How far the policy's ratio may stray from 1. A number or a schedule."""
    value_clip_range: Positive | None = None
    """Clips the value's change, as `clip_range` does the policy's."""
    max_kl: Positive | None = None
    """An update that measures more is the rollout's last."""

    @pydantic.model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if (self.sequence_length or 0) > self.rollout_length:
            raise ValueError(f"sequence_length cannot exceed rollout_length, {self.rollout_length}")
        return self


class IMPALASettings(TrainerSettings):
    max_rho: Positive = 1
    """V-trace's cap on the importance ratio of a step's own error."""
    max_trace: Positive = 1
    """Its cap on the ratios that carry errors backwards."""


class GAZSettings(TrainerSettings):
    PLANS = True
    FIXED_ON_RESUME = (*TrainerSettings.FIXED_ON_RESUME, "method")

    value_weight: NonNegative = 1
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = 1
    compile: Compilation = "graph"  # XLA is no faster here, and takes seconds for each width

    method: Literal["ptp", "greedy_scalar", "vanilla", "nstep"] = "ptp"
    """Or `greedy_scalar`, `vanilla` or `nstep`."""
    simulations: Annotated[Count, pydantic.Field(le=MOST_SIMULATIONS)] = 16
    """For each move in training."""
    considered_actions: Count = 8
    """Sampled at the root, for sequential halving."""
    value_scale: Positive = 1
    """The weight of values against logits: the paper's c_scale."""
    opponent_in_tree: Literal["greedy", "sampled"] = "greedy"
    """For `ptp`: the rival's real moves; or `sampled` from the learner's policy."""
    self_share: Fraction = 0.2
    """For `ptp`: the share of games in which the rival has the current weights."""
    bootstrap_moves: Count = 20
    """For `nstep`."""

    batch_size: Count = 256
    """Moves in an update."""
    updates_per_game: Positive = 0.125
    """Made by a worker for each game that it plays or receives."""
    replay_steps: Count = 40_000
    """Moves in each worker's buffer."""
    min_replay_steps: Count = 2000
    """In it before the first update."""
    save_replay: bool = False
    """Keep the buffer for a resumption."""
    augment: bool = True
    """Turn and mirror each sampled state, if its problem has `vectors`."""

    first_champion: Literal["random", "initial"] = "random"
    """Or an untrained network, `initial`. The first arena comes before the first update."""
    arena_games: Count = 400
    """Between challenges."""
    arena_instances: Count = 200
    """In each."""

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
