"""Lists the corrections since format 1 that can change a stored run's results."""

from collections.abc import Iterator
from typing import Any


def of_run(config: dict[str, Any], is_trading: bool, is_first_release: bool) -> Iterator[str]:
    """Yields a sentence for each correction that bears on a run with this config."""
    if is_trading:
        yield "Its prices are taken as they are now, since their old digest cannot be checked."
