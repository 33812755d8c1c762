"""Turns a stored config into settings that can be sent to a tracker or shown on a page."""

import re
from collections.abc import Mapping
from typing import Any

from a3c.storage.secrets import HIDDEN, snake_case, without_secrets

_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|credential|authorization|webhook"
    r"|(token|(api|access|private)key)(?![a-z])|(?<![a-z])(key|auth|pass|pwd|cookies?)(?![a-z])"
)
_LOGIN = re.compile(r"(?<=://)\S+(?=@)")
_QUERY = re.compile(r"(://[^\s?]*\?)\S+")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)(\s*=\s*|:\s+)('[^']*'|\"[^\"]*\"|(Bearer )?[^\s;]+)")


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


def redacted(value: Any, name: str = "") -> Any:
    """Returns plain data without what looks like a secret, by its name or by its place in a URL.

    It hides more than `without_secrets`, since nothing has to be rebuilt from it.
    """
    if value is not None and not isinstance(value, bool) and _is_secret(name):
        return HIDDEN
    if isinstance(value, dict):
        return {key: redacted(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if not isinstance(value, str):
        return value
    text = _QUERY.sub(rf"\1{HIDDEN}", _LOGIN.sub(HIDDEN, without_secrets(value)))
    return _ASSIGNMENT.sub(lambda m: m[1] + m[2] + HIDDEN if _is_secret(m[1]) else m[0], text)


def _is_secret(name: str) -> bool:
    return _SECRET_NAME.search(snake_case(name)) is not None
