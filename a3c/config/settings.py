"""Defines the `policy` and `self_play` sections of a config."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from a3c.config.limits import Layers, Thousands
from a3c.config.schema import Arguments, Count, Fraction, Positive, Section, plugin

Compilation = Literal["auto", "xla", "graph", "eager"]
_NETWORKS = ("actor_critic", "attention", "soft_actor_critic", "trading")


def _check_encoder(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _check_encoder(item) for key, item in value.items()}
    return plugin("auto", "dense", "sequence", "small_cnn", "nature_cnn")(value)


class PolicySettings(Section):
    """Holds the `policy` section, which describes the network."""

    network: Annotated[Any, AfterValidator(plugin(*_NETWORKS))] = "actor_critic"
    """The other keys describe `actor_critic`. Choose `attention` for
    [planning problems](planning.md), or name [your own](extending.md) policy. A new trading run
    defaults to [`trading`](trading.md#the-network), and SAC to
    [`soft_actor_critic`](sac.md#the-network)."""
    kwargs: Arguments = {}
    """The arguments of the class that `network` names."""
    encoder: Annotated[Any, AfterValidator(_check_encoder)] = "auto"
    """The encoder is `auto`, `dense`, `sequence`, `small_cnn`, `nature_cnn` or
    [your own](extending.md). For a Dict observation, a mapping may give one for each key."""
    encoder_kwargs: Arguments = {}
    """The arguments of your own encoder."""
    hidden_sizes: Layers = [64, 64]
    """The widths of a `dense` encoder's layers. The last is also the width of a `sequence`
    encoder's output."""
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    """Dense layers are followed by `tanh`, `relu` or `elu`. Image encoders use ReLU."""
    center_images: bool = True
    """Subtract the mean frame from every image. See [networks](networks.md)."""
    normalize_layers: bool = False
    """In image encoders, standardise the input and the output of the dense layer."""
    bfloat16: bool = False
    """Train image encoders [in 16 bits](networks.md#bfloat16), on a processor that can."""
    normalize_observations: bool = False
    """Standardise observations by their running mean and deviation. See
    [normalisation](networks.md#normalisation)."""
    core: Annotated[
        Literal["none", "lstm", "gru"], BeforeValidator(lambda name: name or "none")
    ] = "none"
    """The recurrent core after the encoder is `none`, `lstm` or `gru`."""
    core_size: Thousands = 64
    """The number of units in the recurrent core."""
    share_encoder: bool | None = None
    """Let the value function share the policy's encoder and core. `null` shares them only if the
    observation has an image."""
    initial_std: Positive = 1
    """The initial standard deviation of [continuous actions](actions.md), on a scale where the
    bounds are ±1."""


class SelfPlaySettings(Section):
    """Holds the `self_play` section, which chooses the opponents in a game of two players."""

    past_share: Fraction = 0.2
    """The share of games that are played against a past version of the policy."""
    snapshot_updates: Count = 200
    """The number of updates between snapshots of the policy."""
    keep: Thousands = 20
    """The number of snapshots that are kept as opponents. The oldest is dropped first."""
