"""Says which `trainer` keys an algorithm has, so that one sweep can try several algorithms."""

from typing import Any

from a3c.config.trainer import settings_for


def lacks(algorithm: Any, key: str) -> bool:
    """Returns whether a dotted key is in the `trainer` section, but not among the algorithm's."""
    section, _, rest = key.partition(".")
    if section != "trainer" or not rest:
        return False
    try:
        settings = settings_for({"algorithm": algorithm})
    except ValueError:  # its trials will report that
        return False
    return rest.partition(".")[0] not in type(settings).model_fields
