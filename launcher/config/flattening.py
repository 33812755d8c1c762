"""Lists a config's settings by their dotted keys."""

from collections.abc import Mapping
from typing import Any


def flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns each section's keys, and the arguments under any `kwargs`, as `--set` names them.

    A schedule, or an argument that is a mapping, stays one value. An unset section has no keys.
    """
    flat: dict[str, Any] = {}
    for section, settings in config.items():
        for name, value in settings.items() if isinstance(settings, dict) else ():
            if str(name).endswith("kwargs") and isinstance(value, dict):
                flat |= {f"{section}.{name}.{key}": item for key, item in value.items()}
            else:
                flat[f"{section}.{name}"] = value
    return flat
