"""Makes and loads the CURVE keys with which ZeroMQ encrypts and authenticates a connection."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from a3c.errors import InputError

_OWNERS = ("learner", "actor")


def generate(directory: Path) -> None:
    """Writes a key pair for learners and one for actors, readable only by their owner."""
    if taken := [path for owner in _OWNERS for path in directory.glob(f"{owner}.key*")]:
        raise InputError(f"{taken[0]} already exists. Choose another directory")
    mask = os.umask(0o077)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for owner in _OWNERS:
            zmq.auth.create_certificates(directory, owner)
    except OSError as error:
        raise InputError(f"cannot write keys to {directory}: {error.strerror}") from None
    finally:
        os.umask(mask)


def secure_client(socket: zmq.Socket, directory: Path) -> None:
    """Makes the socket connect with the actors' keys."""
    socket.curve_publickey, socket.curve_secretkey = _read(directory / "actor.key_secret")
    socket.curve_serverkey = _read(directory / "learner.key")[0]


def secure_server(socket: zmq.Socket, directory: Path) -> bytes:
    """Makes the socket a CURVE server, and returns the one public key to accept."""
    socket.curve_publickey, socket.curve_secretkey = _read(directory / "learner.key_secret")
    socket.curve_server = True
    return _read(directory / "actor.key_secret")[0]


@contextlib.contextmanager
def admitting_only(context: zmq.Context, public_key: bytes) -> Iterator[None]:
    """Makes the context's CURVE servers refuse every client that has another key."""
    authenticator = ThreadAuthenticator(context)
    authenticator.start()
    try:
        check = SimpleNamespace(callback=lambda _, key: key == public_key)
        authenticator.configure_curve_callback(credentials_provider=check)
        yield
    finally:
        authenticator.stop()


def _read(path: Path) -> tuple[bytes, bytes]:
    try:
        public, secret = zmq.auth.load_certificate(path)
    except (OSError, ValueError, IndexError):
        public, secret = b"", None
    if len(public) != 40 or (path.suffix == ".key_secret" and len(secret or b"") != 40):
        raise InputError(f"there is no key in {path}. `a3c-lab keys DIR` makes a run's keys")
    return public, secret or b""
