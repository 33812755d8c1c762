"""Keeps the secret by which the hosts of a run know each other."""

import contextlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

from a3c.errors import InputError, as_input_error

VARIABLE, FILE = "A3C_LAB_SECRET", "~/.a3c-lab/secret"
ADVICE = f"Give every host the same {FILE}, or the same {VARIABLE}"
_SHORTEST = 16


def key_for(purpose: str) -> bytes:
    """Returns 32 bytes that only holders of the secret can compute, and that differ by purpose."""
    secret, source = os.environ.get(VARIABLE), VARIABLE
    if secret is None:
        problem = f"set {VARIABLE}, since the cluster's secret cannot be kept in {FILE}"
        with as_input_error(problem, (OSError, RuntimeError, UnicodeError)):
            secret, source = _read_or_make(Path(FILE).expanduser()), FILE
    if len(secret := secret.strip()) < _SHORTEST:
        raise InputError(
            f"{source} could be guessed: it needs {_SHORTEST} characters or more, "
            "such as those of `openssl rand -hex 32`"
        )
    return hmac.digest(os.fsencode(secret), purpose.encode(), "sha256")


def _read_or_make(path: Path) -> str:
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as new:  # which only we can read
            print(secrets.token_hex(32), file=new, flush=True)
            # Hosts that share a home start at once. A link is whole, and only the first is made.
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(new.name)
    if path.stat().st_mode & 0o044 and path.parent.stat().st_mode & 0o011:
        raise InputError(f"other users can read the cluster's secret. Run: chmod 600 {path}")
    return path.read_text()
