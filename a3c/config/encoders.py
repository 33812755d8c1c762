"""Works out which encoder each part of an observation gets. It imports no TensorFlow."""

from dataclasses import dataclass
from typing import Any

from gymnasium import Space, spaces

from a3c import plugins
from a3c.errors import InputError
from a3c.spaces import image_axes, is_image, leaves, parts

IMAGE_ENCODERS = ("small_cnn", "nature_cnn")


@dataclass(frozen=True)
class OwnEncoder:
    """Holds the class of a user's encoder, or its "module:Name"."""

    choice: Any


def choose_encoders(space: Any, choice: Any) -> str | OwnEncoder | dict[Any, Any]:
    """Resolves `policy.encoder` to one encoder, or for a Dict or Tuple, to one for each key."""
    if isinstance(choice, dict):
        if unknown := [key for key in choice if key not in parts(space)]:
            raise InputError(
                f"policy.encoder names {unknown}, but the observation's keys are "
                f"{list(parts(space))}"
            )
    elif not isinstance(choice, str) or plugins.is_reference(choice):
        return OwnEncoder(choice)
    elif not _suits(choice, space):
        raise InputError(f"policy.encoder: {choice} does not fit the observation space {space}")

    if choice == "flat":
        return "dense"
    if not parts(space):
        return _default_choice(space) if choice in ("auto", {}) else choice
    if not isinstance(choice, dict):
        choice = {key: choice for key, part in parts(space).items() if _suits(choice, part)}
    return {
        key: choose_encoders(part, choice.get(key, "auto")) for key, part in parts(space).items()
    }


def encoder_kinds(chosen: Any) -> set[str]:
    """Returns the kinds in a result of `choose_encoders`: dense, sequence, image, nested or own."""
    if isinstance(chosen, dict):
        return {"nested"}.union(*map(encoder_kinds, chosen.values()))
    if isinstance(chosen, OwnEncoder):
        return {"own"}
    return {"image" if chosen in IMAGE_ENCODERS else chosen}


def _default_choice(space: Any) -> str:
    if is_image(space):
        side = min(space.shape[axis] for axis in image_axes(space.shape)[0])
        return "nature_cnn" if side >= 64 else "small_cnn"
    return "sequence" if _suits("sequence", space) else "dense"


def _suits(choice: str, space: Space) -> bool:
    ranks = {len(leaf.shape) for leaf in leaves(space) if isinstance(leaf, spaces.Box)}
    if choice in IMAGE_ENCODERS:
        return bool(ranks & {2, 3, 4})
    return choice != "sequence" or 2 in ranks
