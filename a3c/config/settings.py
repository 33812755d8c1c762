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
    """This chooses the network: `actor_critic` is the general one that the other keys describe,
    `attention` is for [planning problems](planning.md), and you can name [your own](extending.md)
    policy. A new trading run defaults to [`trading`](trading.md#the-network), and SAC to
    [`soft_actor_critic`](sac.md#the-network)."""
    kwargs: Arguments = {}
    """These keyword arguments are passed to the class that `network` names."""
    encoder: Annotated[Any, AfterValidator(_check_encoder)] = "auto"
    """The encoder turns an observation into features: `dense` suits vectors, `sequence` suits
    `[time, features]` windows, `small_cnn` suits images under 64 pixels a side, `nature_cnn` suits
    larger ones, and `auto` chooses among them by shape. You can also name [your own](extending.md),
    or for a Dict observation, give a mapping with an encoder for each key."""
    encoder_kwargs: Arguments = {}
    """These keyword arguments are passed to the constructor of your own encoder."""
    hidden_sizes: Layers = [64, 64]
    """A `dense` encoder has one layer for each number in this list, with that many units. The last
    number is also the width of a `sequence` encoder's output."""
    activation: Literal["tanh", "relu", "elu"] = "tanh"
    """This activation function follows each dense layer. Image encoders always use ReLU."""
    center_images: bool = True
    """If `true`, image encoders subtract the mean frame, which is measured before training, from
    every image and rescale the result. If `false`, they only divide by the range of pixel values
    (see [networks](networks.md))."""
    normalize_layers: bool = False
    """If `true`, image encoders apply layer normalisation to the input and the output of their
    dense layer."""
    bfloat16: bool = False
    """If `true`, image encoders train [in 16-bit arithmetic](networks.md#bfloat16), which is
    faster. It is ignored, with a warning, on a processor without `avx512_bf16`."""
    normalize_observations: bool = False
    """If `true`, each number in an observation is standardised by its running mean and standard
    deviation, and clipped to ±10. Images and bytes keep their own scaling (see
    [normalisation](networks.md#normalisation)). A3C on vector observations has
    [another default](a3c.md#defaults)."""
    core: Annotated[
        Literal["none", "lstm", "gru"], BeforeValidator(lambda name: name or "none")
    ] = "none"
    """`lstm` and `gru` add a recurrent layer of that kind, called the core, after the encoder, so
    that the policy can remember earlier steps. With `none`, it sees only the current
    observation."""
    core_size: Thousands = 64
    """The recurrent core has this many units."""
    share_encoder: bool | None = None
    """If `true`, the value function shares the policy's encoder and core, and if `false`, it has
    its own. `null` shares them only if the observation has an image."""
    initial_std: Positive = 1
    """The standard deviation of [continuous actions](actions.md) starts at this value, on a scale
    where the action's bounds are ±1."""


class SelfPlaySettings(Section):
    """Holds the `self_play` section, which chooses the opponents in a game of two players."""

    past_share: Fraction = 0.2
    """This fraction of the games is played against a snapshot of an earlier policy. With `0`, the
    current policy plays both sides of every game."""
    snapshot_updates: Count = 200
    """A snapshot of the policy is taken once in this many updates, to serve as an opponent."""
    keep: Thousands = 20
    """Each worker or actor keeps this many snapshots as opponents, and drops the oldest first."""
