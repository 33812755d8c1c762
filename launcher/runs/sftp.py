"""Checks an SFTP host's key against `known_hosts` before logging in, as `ssh` does in a script."""

import contextlib
import fnmatch
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paramiko

_FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_PORT = 22


class KnownHost(paramiko.MissingHostKeyPolicy):
    """Accepts only the keys that are on record for one host.

    paramiko's own reader knows no wildcards or revoked keys, and fails on a line with a marker.
    """

    def __init__(self, host: str, port: int | None) -> None:
        self._host, self._port = host, port or _PORT
        self._name = host if self._port == _PORT else f"[{host}]:{port}"
        self._keys = _listed(self._name) or _listed(host)
        self._revoked = _listed(self._name, "@revoked") | _listed(host, "@revoked")
        self._accepted: paramiko.Transport | None = None

    @contextlib.contextmanager
    def connecting(self) -> Iterator[dict[str, Any]]:
        """Yields the arguments for fsspec, whose default is to trust any key.

        Raises:
            PermissionError: the host's key or the user's login is refused.
        """
        try:
            yield {"host_key_policy": self, "transport_factory": self._transport}
        except paramiko.SSHException:
            if self._accepted is None or not self._accepted.is_active():
                raise  # an outage, which may pass
            self._accepted.close()
            raise PermissionError("the host accepts neither your SSH keys nor a password") from None

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        """Raises `PermissionError` unless the key is known. paramiko asks this of every key."""
        offered = key.get_name(), key.get_base64()
        if offered in self._keys - self._revoked:
            self._accepted = client.get_transport()
            return
        client.close()
        connect = f"connect once with `ssh -p {self._port} {shlex.quote(self._host)}`"
        if offered in self._revoked:
            problem = "is revoked in known_hosts"
        elif self._keys:
            problem = (
                "differs from the one in known_hosts, so it may be another machine. If the key was "
                f"really changed, run `ssh-keygen -R {shlex.quote(self._name)}`, and {connect}"
            )
        else:
            problem = f"is not in known_hosts. To check and add it, {connect}"
        raise PermissionError(
            f"nothing was sent, since the host's key, {key.fingerprint}, {problem}"
        )

    def _transport(self, *arguments: Any, **options: Any) -> paramiko.Transport:
        """Asks for a type of key that is on record, since a host has one of each type."""
        transport = paramiko.Transport(*arguments, **options)
        security, known = transport.get_security_options(), {kind for kind, _ in self._keys}
        known |= {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in known else set()
        security.key_types = sorted(security.key_types, key=lambda kind: kind not in known)
        return transport


def _listed(name: str, marker: str | None = None) -> set[tuple[str, str]]:
    """Returns the type and the text of each key that has this marker and matches a host's name."""
    keys = set()
    for file in _FILES:
        with contextlib.suppress(OSError):
            for line in Path(file).expanduser().read_text(errors="replace").splitlines():
                fields = line.split()
                own = fields.pop(0) if fields and fields[0].startswith(("@", "#")) else None
                if own == marker and len(fields) >= 3 and _matches(name, fields[0]):
                    keys.add((fields[1], fields[2]))
    return keys


def _matches(name: str, patterns: str) -> bool:
    if patterns.startswith("|1|"):
        with contextlib.suppress(ValueError, AssertionError):  # of a garbled salt
            return paramiko.HostKeys.hash_host(name, patterns) == patterns
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if fnmatch.fnmatchcase(name, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
