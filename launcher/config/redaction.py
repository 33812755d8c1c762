"""Hides whatever may be a secret in settings that are sent to a tracker or shown on a page.

It hides more than `without_secrets`, since nothing has to be rebuilt from these.
"""

import re
from typing import Any

from a3c.storage.secrets import HIDDEN, snake_case, without_secrets

_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|credential|authorization|webhook"
    r"|(token|(api|access|private)key)(?![a-z])|(?<![a-z])(key|auth|pass|pwd|cookies?)(?![a-z])"
)
_LOGIN = re.compile(r"(?<=://)\S+(?=@)")
_QUERY = re.compile(r"(://[^\s?]*\?)\S+")
_ASSIGNMENT = re.compile(r"(?<![\w-])([\w-]+)(\s*=\s*|:\s+)('[^']*'|\"[^\"]*\"|(Bearer )?[^\s;]+)")


def redacted(value: Any, name: str = "") -> Any:
    """Returns plain data without what looks like a secret, by its name or by its place in a URL."""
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
