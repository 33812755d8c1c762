"""Checks Gymnasium spaces, handles their nested values, and stores them as plain data."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import InputError

Nest = Any  # an array or a tensor, or dicts and tuples of them

_MAX_RANK = 4


def check_spaces(observation_space: Space, action_space: Space) -> None:
    """Raises an `InputError` for spaces that cannot be trained on."""
    for role, space in (("action", action_space), ("observation", observation_space)):
        for leaf in leaves(space):
            if not is_supported(leaf):
                raise InputError(
                    f"unsupported {role} space {leaf}: use Box, Discrete, MultiDiscrete or "
                    "MultiBinary, or a Dict or Tuple of those"
                )
            shape = leaf.shape or ()
            if len(shape) > _MAX_RANK or 0 in shape:
                raise InputError(
                    f"unsupported {role} space {leaf}: it must hold something, in at most "
                    f"{_MAX_RANK} dimensions"
                )


def is_supported(space: Space) -> bool:
    """Returns whether every leaf of the space is of a kind that holds an array of numbers."""
    kinds = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return all(isinstance(leaf, kinds) for leaf in leaves(space))


def parts(space: Space) -> dict[Any, Space]:
    """Returns a Dict's spaces by key, or a Tuple's by position. Any other space has none."""
    if isinstance(space, spaces.Dict):
        return dict(sorted(space.items()))  # the order of `tf.nest`
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def leaves(space: Space) -> Iterator[Any]:
    """Yields the spaces within `space` that are neither a Dict nor a Tuple."""
    if not parts(space):
        yield space
    for part in parts(space).values():
        yield from leaves(part)


def paths(space: Space) -> list[tuple[Any, ...]]:
    """Returns the keys that lead to each leaf, in the order of `leaves`."""
    nested = [(key, *path) for key, part in parts(space).items() for path in paths(part)]
    return nested or [()]


def map_leaves(function: Callable[..., Any], space: Space, *values: Nest) -> Nest:
    """Returns `function(leaf_space, *leaf_values)` for each leaf, nested as `space` is."""
    mapped = {
        key: map_leaves(function, part, *(value[key] for value in values))
        for key, part in parts(space).items()
    }
    if not mapped:
        return function(space, *values)
    return tuple(mapped.values()) if isinstance(space, spaces.Tuple) else mapped


def flatten(value: Nest) -> list[Any]:
    """Returns the leaves of a nested value, in the order of `leaves`."""
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in flatten(part)]
    return [value]


def nest(space: Space, values: list[Any]) -> Nest:
    """Nests a list of values as `space` is nested. It is the inverse of `flatten`."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), space)


def nest_like(example: Nest, values: Iterable[Any]) -> Nest:
    """Nests values, which are in the order of `flatten`, as `example` is nested."""
    remaining = iter(values)
    if isinstance(example, dict):
        return {key: nest_like(example[key], remaining) for key in sorted(example)}
    if isinstance(example, tuple):
        return tuple(nest_like(part, remaining) for part in example)
    return next(remaining)


def map_nest(function: Callable[[Any], Any], value: Nest) -> Nest:
    """Applies a function to each array in dicts, tuples and lists. None stays None."""
    if isinstance(value, dict):
        return {key: map_nest(function, part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        mapped = [map_nest(function, part) for part in value]
        return getattr(value, "_make", type(value))(mapped)
    return None if value is None else function(value)


def stack_size(stack: Nest) -> int:
    """Returns the length of the first axis, which all of the arrays must share."""
    sizes: set[tuple[int, ...]] = set()
    map_nest(lambda array: sizes.add(np.shape(array)[:1]), stack)
    if len(sizes) != 1 or () in sizes:
        raise InputError(f"stacked batches need one first axis, and theirs are {sorted(sizes)}")
    return sizes.pop()[0]


def unstack(stack: Nest) -> Iterator[Nest]:
    """Yields the nested value at each index of the first axis."""
    return (map_nest(operator.itemgetter(index), stack) for index in range(stack_size(stack)))


def zeros(space: Space, *leading: int) -> Nest:
    """Allocates arrays for observations. Frames stay uint8 until they are inside the graph."""

    def allocate(leaf: Any) -> np.ndarray:
        dtype: type = np.float32
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            dtype = np.int32
        elif leaf.dtype == np.uint8:
            dtype = np.uint8
        return np.zeros((*leading, *leaf.shape), dtype)

    return map_leaves(allocate, space)


def is_image(space: Space) -> bool:
    """Returns whether the space is a Box of three or four dimensions, or a 2-D Box of bytes."""
    return isinstance(space, spaces.Box) and (
        len(space.shape) > 2 or (len(space.shape) == 2 and space.dtype == np.uint8)
    )


def image_axes(shape: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """Returns the axes of height and width, and those of channels (colours and frames).

    Channels are at the narrower end of three axes, and at both ends of four.
    """
    first = 1 if len(shape) == 4 or (len(shape) == 3 and shape[0] < shape[-1]) else 0
    spatial = [first, first + 1]
    return spatial, [axis for axis in range(len(shape)) if axis not in spatial]


def is_unscaled(space: Space) -> bool:
    """Returns whether the space is a Box with no scaling of its own, as images and bytes have."""
    return isinstance(space, spaces.Box) and space.dtype != np.uint8 and not is_image(space)


def to_data(space: Space) -> dict[str, Any]:
    """Converts a supported space to plain data."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {key: to_data(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [to_data(part) for part in space]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    assert isinstance(space, spaces.Box)
    return {
        "type": "Box",
        "shape": list(space.shape),
        "dtype": str(space.dtype),
        "low": _bound(space.low),
        "high": _bound(space.high),
    }


def from_data(data: dict[str, Any]) -> Space:
    """Rebuilds a space from the result of `to_data`."""
    match data["type"]:
        case "Dict":
            return spaces.Dict({key: from_data(part) for key, part in data["spaces"].items()})
        case "Tuple":
            return spaces.Tuple(map(from_data, data["spaces"]))
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Box":
            low, high = (
                np.full(data["shape"], data[end], data["dtype"]) for end in ("low", "high")
            )
            return spaces.Box(low, high, dtype=data["dtype"])
    raise ValueError(f"unknown kind of space: {data['type']}")


def _bound(values: np.ndarray) -> Any:
    return values.flat[0].item() if (values == values.flat[0]).all() else values.tolist()
