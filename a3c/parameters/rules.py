"""Says how an update changes each of the shared variables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class Group(NamedTuple):
    """Names trainable variables that share a learning rate, and are clipped together."""

    names: Collection[str]
    max_norm: float | None = None
    period: int = 1  # of the updates, one moves them


class Target(NamedTuple):
    """Moves a variable `share` of the way to `source`, in every `period`-th update."""

    source: str
    period: int
    share: float


@dataclass(frozen=True)
class UpdateRules:
    """Holds the rules of all variables. One in no group and with no target gets its increments."""

    groups: Sequence[Group]
    optimizer: str
    epsilon: float
    targets: Mapping[str, Target] = field(default_factory=dict)

    @property
    def sources(self) -> dict[str, str]:
        """Returns the variable that each target copy follows."""
        return {name: target.source for name, target in self.targets.items()}

    @cached_property
    def group_of(self) -> dict[str, int]:
        """Returns the index of each trainable variable's group."""
        return {name: index for index, group in enumerate(self.groups) for name in group.names}
