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
    """This is the λ of generalised advantage estimation, or in IMPALA, of V-trace. `1` gives plain
    n-step returns, and `0` gives one-step returns, which have less variance and more bias."""
    value_weight: NonNegative = 0.25
    """The value function's mean squared error is multiplied by this in the loss."""
    entropy_weight: Schedule = Schedule(start=0.01)
    """The policy's entropy is multiplied by this and subtracted from the loss, which encourages
    exploration; `0` turns that bonus off. A3C on vector observations has
    [another default](a3c.md#defaults)."""
    normalize_advantages: bool = False
    """If `true`, the advantages of each rollout are shifted and scaled to zero mean and unit
    variance."""


class A3CSettings(ActorCriticSettings):
    """Holds the settings of A3C, with those of UNREAL's auxiliary tasks."""

    TAKES_STALE_ROLLOUTS = False

    pixel_control_weight: NonNegative = 0
    """This weighs the loss of pixel control, the [UNREAL](a3c.md#unreal) task that learns how much
    each cell of a grid over the observation will change. `0` turns the task off."""
    pixel_control_cells: Thousands = 10
    """Pixel control's grid has this many cells along each side."""
    pixel_control_discount: Fraction = 0.9
    """Pixel control multiplies a change in the pixels by this once for each step that it lies in
    the future."""
    reward_prediction_weight: NonNegative = 0
    """This weighs the loss of reward prediction, the UNREAL task that predicts the sign of the next
    reward from three observations. `0` turns the task off."""
    value_replay_weight: NonNegative = 0
    """This weighs the loss of value replay, the UNREAL task that trains the value function again on
    earlier steps. `0` turns the task off."""
    replay_steps: ReplaySteps = 2000
    """The replay buffer for UNREAL's tasks keeps this many of each environment's latest steps."""
    save_replay: bool = False
    """If `true`, each worker saves its replay buffer for UNREAL's tasks, so that a resumed run has
    it. If `false`, a resumed run fills the buffer again."""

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
    """PPO makes this many passes over each rollout."""
    minibatches: Repeats = 4
    """Each pass shuffles the rollout and splits it into this many minibatches, with one update for
    each."""
    sequence_length: Count | None = None
    """The rollout is cut into sequences of this many steps before it is shuffled, and a recurrent
    policy's gradients reach back no further than one sequence. `null` means 16 for a recurrent
    policy, and 1 for any other."""
    clip_range: Schedule = Schedule(start=0.2)
    """The objective clips the ratio of an action's current probability to its probability when it
    was played, to between 1 - `clip_range` and 1 + `clip_range`."""
    value_clip_range: Positive | None = None
    """The value loss gains nothing from moving a value further than this from its estimate when the
    step was played, much as `clip_range` limits the policy. `null` turns value clipping off."""
    max_kl: Positive | None = None
    """If an update measures a KL divergence above this, in nats, from the policy that played the
    rollout, it is the last update from that rollout. With `null`, every pass is completed."""

    @pydantic.model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if (self.sequence_length or 0) > self.rollout_length:
            raise ValueError(f"sequence_length cannot exceed rollout_length, {self.rollout_length}")
        return self


class IMPALASettings(ActorCriticSettings):
    """Holds the settings of IMPALA."""

    max_rho: Positive = 1
    """V-trace caps the importance ratio that weighs a step's own temporal-difference error at this
    value. It is rho-bar in the IMPALA paper."""
    max_trace: Positive = 1
    """V-trace caps the importance ratios that carry an error back to earlier steps at this value.
    It is c-bar in the IMPALA paper."""


class GAZSettings(ActorCriticSettings):
    """Holds the settings of Gumbel AlphaZero and self-competition."""

    DOMAIN = "planning"
    FIXED_ON_RESUME = (*TrainerSettings.FIXED_ON_RESUME, "method")

    value_weight: NonNegative = 1
    learning_rate: Schedule = Schedule(start=1e-3)
    max_gradient_norm: Positive | None = 1
    compile: Compilation = "graph"  # XLA is no faster here, and takes seconds for each width

    method: Literal["ptp", "greedy_scalar", "vanilla", "nstep"] = "ptp"
    """This chooses [what the value function learns](planning.md#training): `vanilla` predicts the
    final objective, and `nstep` the search's value `bootstrap_moves` moves later. `greedy_scalar`
    and `ptp` predict a win or loss against the champion (the best greedy policy so far), seeing
    only its final result in `greedy_scalar`, and its state at each move in `ptp`."""
    simulations: Annotated[Count, pydantic.Field(le=MOST_SIMULATIONS)] = 16
    """In training, the tree search runs this many simulations to choose each move."""
    considered_actions: Repeats = 8
    """The search samples up to this many actions at the root, and narrows them down to one by
    sequential halving."""
    value_scale: Positive = 1
    """This weighs the search's action values against the policy's logits, so a larger number trusts
    the values more. It is `c_scale` in the Gumbel AlphaZero paper."""
    opponent_in_tree: Literal["greedy", "sampled"] = "greedy"
    """This sets how the opponent moves inside the search tree when `method` is `ptp`. With `greedy`
    it makes the moves of its real game, and with `sampled` its moves are drawn from the learner's
    policy."""
    self_share: Fraction = 0.2
    """When `method` is `ptp`, the opponent uses the learner's current weights in this fraction of
    the games. With `0`, the opponent is always the champion."""
    bootstrap_moves: Count = 20
    """When `method` is `nstep`, a state's value is trained towards the search's value this many
    moves later, or towards the final objective if the game ends first."""

    batch_size: Repeats = 256
    """Each update samples this many moves from the replay buffer."""
    updates_per_game: Annotated[Positive, pydantic.Field(le=MOST_REPEATS)] = 0.125
    """A worker makes this many updates for each game that it plays or receives from an actor. For
    example, `0.125` is one update for every eight games."""
    replay_steps: ReplaySteps = 40_000
    """Each worker's replay buffer holds this many moves."""
    min_replay_steps: Count = 2000
    """A worker makes no update until its replay buffer holds this many moves. It cannot exceed
    `replay_steps`."""
    save_replay: bool = False
    """If `true`, each worker saves its replay buffer, so that a resumed run has it. If `false`, a
    resumed run starts with empty buffers."""
    augment: bool = True
    """If `true`, each sampled state is rotated by a random angle, and half of them are mirrored. It
    affects only problems whose observations have `vectors`."""

    first_champion: Literal["random", "initial"] = "random"
    """The first champion plays random legal moves with `random`, and is the untrained network with
    `initial`. It stays until the learner beats it in an arena match, the first of which comes
    before the first update."""
    arena_games: Count = 400
    """An arena match is held once in this many training games. The learner and the champion both
    play greedily, and the learner becomes the champion if its mean objective is better."""
    arena_instances: Repeats = 200
    """Each arena match is played on this many problem instances, which are the same every time."""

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
