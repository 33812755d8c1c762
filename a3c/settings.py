"""The `policy`, `trainer` and `self_play` sections of a config. Imports without TensorFlow."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from a3c.schedules import Schedule
from a3c.schema import Arguments, Count, Fraction, NonNegative, Positive, Section, plugin

Compilation = Literal["auto", "xla", "graph", "eager"]


def _check_encoder(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _check_encoder(item) for key, item in value.items()}
    return plugin("auto", "dense", "sequence", "small_cnn", "nature_cnn")(value)


def _check_algorithm(value: Any) -> Any:
    from a3c.algorithms.registry import ALGORITHMS  # whose settings extend those below

    return plugin(*ALGORITHMS)(value)


class PolicySettings(Section):
    network: Annotated[Any, AfterValidator(plugin("actor_critic", "attention"))] = "actor_critic"
    kwargs: Arguments = {}
    encoder: Annotated[Any, AfterValidator(_check_encoder)] = "auto"
    encoder_kwargs: Arguments = {}
    hidden_sizes: list[Count] = [64, 64]
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    center_images: bool = True
    normalize_observations: bool = False
    core: Annotated[
        Literal["none", "lstm", "gru"], BeforeValidator(lambda name: name or "none")
    ] = "none"
    core_size: Count = 64
    share_encoder: bool | None = None
    initial_std: Positive = 1


class TrainerSettings(Section):
    """What every algorithm has. Each adds its own, and may change the defaults."""

    TAKES_STALE_ROLLOUTS: ClassVar[bool] = True
    PLANS: ClassVar[bool] = False
    FIXED_ON_RESUME: ClassVar[tuple[str, ...]] = ("algorithm", "optimizer", "normalize_returns")

    algorithm: Annotated[Any, AfterValidator(_check_algorithm)] = "a3c"
    kwargs: Arguments = {}
    rollout_length: Count = 20
    discount: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    value_weight: NonNegative = 0.25
    entropy_weight: Schedule = Schedule(start=0.01)
    normalize_advantages: bool = False
    normalize_returns: bool = False
    optimizer: Literal["adam", "rmsprop"] = "adam"
    learning_rate: Schedule = Schedule(start=7e-4)
    optimizer_epsilon: Positive = 1e-5
    max_gradient_norm: Positive | None = 0.5
    sync: bool = False
    sync_timeout: Positive = 30
    compile: Compilation = "auto"

    @model_validator(mode="after")
    def _check_sync(self) -> Self:
        if not self.sync:
            self.refuse_changes("sync_timeout", unless="sync is true")
        return self

    def schedules(self) -> dict[str, Schedule]:
        return {name: value for name, value in self if isinstance(value, Schedule)}


class SelfPlaySettings(Section):
    past_share: Fraction = 0.2
    snapshot_updates: Count = 200
    keep: Count = 20
