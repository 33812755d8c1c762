"""The `policy`, `trainer` and `self_play` sections of a config. Imports without TensorFlow."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from a3c.config.schedules import Schedule
from a3c.config.schema import Arguments, Count, Fraction, NonNegative, Positive, Section, plugin

Compilation = Literal["auto", "xla", "graph", "eager"]


def _check_encoder(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _check_encoder(item) for key, item in value.items()}
    return plugin("auto", "dense", "sequence", "small_cnn", "nature_cnn")(value)


def _check_algorithm(value: Any) -> Any:
    from a3c.config.trainer import ALGORITHMS  # whose settings extend those below

    choice = plugin(*ALGORITHMS)(value)
    names = (name for name, known in ALGORITHMS.items() if known.reference == choice)
    return next(names, choice)  # a built-in class is stored by its name, which cannot move


class PolicySettings(Section):
    network: Annotated[Any, AfterValidator(plugin("actor_critic", "attention"))] = "actor_critic"
    """`attention` for [planning problems](planning.md), or [your own](extending.md) whole policy,
    in place of the one that the other keys describe."""
    kwargs: Arguments = {}
    """Arguments of that policy."""
    encoder: Annotated[Any, AfterValidator(_check_encoder)] = "auto"
    """`auto`, `dense`, `sequence`, `small_cnn`, `nature_cnn`, [your own](extending.md), or a
    mapping from a Dict observation's keys to these."""
    encoder_kwargs: Arguments = {}
    """Arguments of your own encoder."""
    hidden_sizes: list[Count] = [64, 64]
    """The layers of a `dense` encoder. The last is also the width of a `sequence` encoder's
    output."""
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    """`tanh`, `relu` or `elu`, after dense layers. Image encoders use ReLU."""
    center_images: bool = True
    """Subtract the mean frame. See [networks](networks.md)."""
    bfloat16: bool = False
    """Train image encoders [in 16 bits](networks.md#bfloat16), on a processor that can."""
    normalize_observations: bool = False
    """See [normalisation](networks.md#normalisation)."""
    core: Annotated[
        Literal["none", "lstm", "gru"], BeforeValidator(lambda name: name or "none")
    ] = "none"
    """`none`, `lstm` or `gru`."""
    core_size: Count = 64
    """The core's units."""
    share_encoder: bool | None = None
    """Whether the value shares the policy's encoder and core. `null`: only if there is an image."""
    initial_std: Positive = 1
    """The starting spread of [continuous actions](actions.md), on a scale where the bounds are
    ±1."""


class TrainerSettings(Section):
    """What every algorithm has. Each adds its own, and may change the defaults."""

    TAKES_STALE_ROLLOUTS: ClassVar[bool] = True
    PLANS: ClassVar[bool] = False
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")

    algorithm: Annotated[Any, AfterValidator(_check_algorithm)] = "a3c"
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

    @model_validator(mode="after")
    def _check_sync(self) -> Self:
        if not self.sync:
            self.refuse_changes("sync_timeout", unless="sync is true")
        return self

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}


class SelfPlaySettings(Section):
    past_share: Fraction = 0.2
    """Of games, against a past version."""
    snapshot_updates: Count = 200
    """Between snapshots."""
    keep: Count = 20
    """How many of the newest stay."""
