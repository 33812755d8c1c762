"""Records the features that may look ahead, which bar a verdict until the user vouches for them."""

import json
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple


class Doubt(NamedTuple):
    """Holds a reason to think that a feature was not known at its bar's close."""

    feature: str
    name: str  # to vouch for: the column that it comes from, or else its own
    reason: str

    def __str__(self) -> str:
        return f"feature {self.feature} may look ahead: {self.reason}"

    def is_among(self, trusted: Collection[str]) -> bool:
        return self.feature in trusted or self.name in trusted


def untrusted(doubts: Iterable[Sequence[str]], trusted: Collection[str]) -> list[Doubt]:
    """Returns the doubts that the user has not answered, one for each name."""
    each = (Doubt(*map(str, doubt)) for doubt in doubts)
    return list({doubt.name: doubt for doubt in each if not doubt.is_among(trusted)}.values())


def how_to_vouch(doubts: Iterable[Doubt], trusted: Sequence[str], *, is_series: bool) -> str:
    """Gives the option for a backtest, or for a sweep or walk-forward, on finished runs."""
    names = json.dumps([*trusted, *(doubt.name for doubt in doubts)], ensure_ascii=False)
    key = "env.kwargs.trusted_features" if is_series else "trusted_features"
    option, argument = shlex.quote(f"{key}={names}"), "overrides" if is_series else "env_kwargs"
    return (
        f"If each value was known at its bar's close, run this again with --set {option}, or in "
        f'Python with {argument}={{"{key}": {names}}}. Nothing is trained again.'
    )
