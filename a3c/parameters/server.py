"""Runs a parameter server, which owns one shard of the state and answers a fixed set of calls."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from logbook import Logger

from a3c.errors import describe
from a3c.parameters.links import Link, ServerAddress, ServerLost
from a3c.parameters.shard import Counts, Shard, ShardSize

log = Logger(__name__)

_RETRY_SECS = 0.1
_SHARD_CALLS = "counts", "read", "merge", "replace", "offer", "total", "synchronize"


class ParameterServer:
    """Holds no model until the chief sends one.

    Args:
        addresses: Where it listens. The first says where this machine's workers find its memory.
    """

    def __init__(self, addresses: Sequence[ServerAddress]) -> None:
        self._addresses = addresses
        self._shard: Shard | None = None

    def serve(self) -> NoReturn:
        """Listens for ever, and gives each connection a thread."""
        first, *others = [(address, address.listen()) for address in self._addresses]
        for other in others:
            threading.Thread(target=self._accept, args=other, daemon=True).start()
        self._accept(*first)

    def _accept(self, address: ServerAddress, listener: socket.socket) -> NoReturn:
        while True:
            try:
                arguments = address, listener.accept()[0]
                threading.Thread(target=self._talk, args=arguments, daemon=True).start()
            except (OSError, RuntimeError):  # out of descriptors or threads, until some are freed
                time.sleep(_RETRY_SECS)

    def _talk(self, address: ServerAddress, connected: socket.socket) -> None:
        # Hanging up tells a worker that the model is lost.
        with (
            contextlib.suppress(OSError, ServerLost),
            connected,
            contextlib.closing(address.admit(connected)) as link,
        ):
            while True:
                self._answer(link)

    def _answer(self, link: Link) -> None:
        name, arguments, out_size = link.receive()
        try:
            out = [] if out_size is None else [np.empty(out_size, np.float32)]
            reply = [None, self._find_call(name)(*arguments, *out), *out]
        except ServerLost:
            raise
        except Exception as error:
            log.exception("The call {} failed", name)
            reply = [describe(error), None]
        link.send(reply)

    def _find_call(self, name: str) -> Callable[..., Any]:
        if name == "describe":
            return lambda: self._shard and self._shard.size
        if name == "set_model":
            return self._set_model
        if not self._shard:
            raise ServerLost("this server has replaced the one that had the model")
        if name not in _SHARD_CALLS:
            raise ValueError("there is no such call")
        return getattr(self._shard, name)

    def _set_model(self, size: Sequence[int], counts: Counts, state: np.ndarray) -> None:
        self._shard = Shard.create(ShardSize(*size), counts, state, self._addresses[0].memory)
