"""Defines the `policy` and `self_play` sections of a config."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from a3c.config.schema import Arguments, Count, Fraction, Positive, Section, plugin

Compilation = Literal["auto", "xla", "graph", "eager"]


def _check_encoder(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _check_encoder(item) for key, item in value.items()}
    return plugin("auto", "dense", "sequence", "small_cnn", "nature_cnn")(value)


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


class SelfPlaySettings(Section):
    past_share: Fraction = 0.2
    """Of games, against a past version."""
    snapshot_updates: Count = 200
    """Between snapshots."""
    keep: Count = 20
    """How many of the newest stay."""
