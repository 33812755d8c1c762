"""Defines the `policy` and `self_play` sections of a config."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from a3c import plugins
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.config.limits import Layers, Thousands
from a3c.config.schema import Arguments, Count, Fraction, Needs, OnlyIf, Positive, Section, plugin
from a3c.runtime import has_bfloat16
from a3c.spaces import is_unscaled, leaves

Compilation = Literal["auto", "xla", "graph", "eager"]


def _check_encoder(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _check_encoder(item) for key, item in value.items()}
    return plugin("auto", "dense", "flat", "sequence", "small_cnn", "nature_cnn")(value)


def _may_use(config: Any, *kinds: str) -> bool:
    if not config.policy.has_encoders:
        return True  # a user's network may read any key, and `_ENCODERS` speaks for the others
    chosen = choose_encoders(config.observation_space, config.policy.encoder)
    return not encoder_kinds(chosen).isdisjoint(kinds)


_ENCODERS = Needs("the network is actor_critic", lambda c: c.policy.has_encoders is not False)
_OWN = OnlyIf("policy.encoder is a class of your own", lambda c: _may_use(c, "own"))
_IMAGES = OnlyIf("a built-in image encoder is used", lambda c: _may_use(c, "image"))
_SIZED = OnlyIf(
    "a dense or sequence encoder is used. Other encoders have their own sizes",
    lambda c: _may_use(c, "dense", "sequence", "nested"),
)
_LAYERS = OnlyIf(
    "a dense or sequence encoder with layers is used",
    lambda c: _may_use(c, "sequence", "nested", *["dense"] * bool(c.policy.hidden_sizes)),
)
_PROCESSOR = OnlyIf("the processor has avx512_bf16", lambda _: has_bfloat16())
_NUMBERS = OnlyIf(
    "the observation has a Box that is neither an image nor bytes",
    lambda c: any(map(is_unscaled, leaves(c.observation_space))),
)
_CORE = OnlyIf(
    "policy.core is lstm or gru", lambda c: c.policy.core != "none" or not c.policy.has_encoders
)
_PAST = OnlyIf("self_play.past_share is above 0", lambda c: c.self_play.past_share)


class PolicySettings(Section):
    """Holds the `policy` section, which describes the network."""

    network: Annotated[Any, AfterValidator(plugin(*plugins.NETWORKS))] = "actor_critic"
    """A [built-in network](networks.md) or [your own](extending.md#a-policy)."""
    kwargs: Arguments = {}
    """Keyword arguments of the network's class."""
    encoder: Annotated[Any, AfterValidator(_check_encoder), _ENCODERS] = "auto"
    """`dense`, `flat`, `sequence`, `small_cnn`, `nature_cnn`, [your own](extending.md#an-encoder),
    or one for each key of a Dict."""
    encoder_kwargs: Annotated[Arguments, _ENCODERS, _OWN] = {}
    """Keyword arguments of your own encoder."""
    hidden_sizes: Annotated[Layers, _ENCODERS, _SIZED] = [64, 64]
    """Units of each dense layer; the last is also a `sequence` encoder's width."""
    activation: Annotated[Literal["tanh", "relu", "elu"], _ENCODERS, _LAYERS] = "tanh"
    """Follows each dense layer; image encoders always use ReLU."""
    center_images: Annotated[bool, _ENCODERS, _IMAGES] = True
    """Subtract the mean frame, measured before training, and rescale."""
    normalize_layers: Annotated[bool, _ENCODERS, _IMAGES] = False
    """Layer normalisation before and after an image encoder's dense layer."""
    bfloat16: Annotated[bool, _ENCODERS, _PROCESSOR, _IMAGES] = False
    """Train image encoders [in 16-bit arithmetic](networks.md#bfloat16), which is faster."""
    normalize_observations: Annotated[bool, _ENCODERS, _NUMBERS] = False
    """[Standardise observations](networks.md#normalisation) by their running statistics."""
    core: Annotated[
        Literal["none", "lstm", "gru"], BeforeValidator(lambda name: name or "none"), _ENCODERS
    ] = "none"
    """A recurrent layer after the encoder, which remembers earlier steps."""
    core_size: Annotated[Thousands, _ENCODERS, _CORE] = 64
    """Units of the recurrent layer."""
    share_encoder: Annotated[bool | None, _ENCODERS] = None
    """The value shares the policy's encoder and core; with `null`, only for images."""
    initial_std: Positive = 1
    """First standard deviation of [continuous actions](actions.md), whose bounds count as ±1."""

    @property
    def has_encoders(self) -> bool | None:
        """Whether the network is made of what `encoder` and `core` describe. None for a user's."""
        built_in = plugins.NETWORKS.get(self.network)
        return built_in.has_encoders if built_in else None


class SelfPlaySettings(Section):
    """Holds the `self_play` section, which chooses the opponents in a game of two players."""

    past_share: Fraction = 0.2
    """Share of games played against a snapshot of an earlier policy."""
    snapshot_updates: Annotated[Count, _PAST] = 200
    """Updates between snapshots."""
    keep: Annotated[Thousands, _PAST] = 20
    """Newest snapshots that each worker or actor keeps."""
