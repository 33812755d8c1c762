"""Runs a parameter server, which holds one shard of the model and answers a fixed set of calls."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import msgspec
import numpy as np
from logbook import Logger

from a3c.errors import describe
from a3c.parameters.averaging import GradientSum, Rounds
from a3c.parameters.graph import Shard
from a3c.parameters.layout import Layout, Shapes, UpdateRules
from a3c.parameters.links import Link, ServerAddress, ServerLost, Servers

log = Logger(__name__)

_RETRY_SECS = 0.1


class ParameterServer:
    """Holds no model until the chief sends one.

    Args:
        addresses: of all the run's servers. The first calls the others in synchronous updates.
        index: this server's place among them.
        threads: how many may work on one operation.
    """

    def __init__(self, addresses: Sequence[ServerAddress], index: int, threads: int) -> None:
        self._addresses, self._index, self._threads = addresses, index, threads
        self._model_calls: dict[str, Callable[..., Any]] = {}

    def serve(self, own: Sequence[ServerAddress]) -> NoReturn:
        """Listens at each of `own` for ever, and gives each connection a thread."""
        first, *others = [(address, address.listen()) for address in own]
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
        # Hanging up tells a worker that a server is lost, be it this one's model or another.
        with (
            contextlib.suppress(OSError, ServerLost),
            connected,
            contextlib.closing(address.admit(connected)) as link,
        ):
            while True:
                self._answer(link)

    def _answer(self, link: Link) -> None:
        name, *arguments = link.receive()
        try:
            reply = [None, self._find_call(name)(*arguments)]
        except ServerLost:
            raise
        except Exception as error:
            log.exception("The call {} failed", name)
            reply = [describe(error), None]
        link.send(reply)

    def _find_call(self, name: str) -> Callable[..., Any]:
        if name == "has_model":
            return lambda: bool(self._model_calls)
        if name == "set_model":
            return self._set_model
        if not self._model_calls:
            raise ServerLost("this server has replaced the one that had the model")
        return self._model_calls[name]

    def _set_model(
        self, description: Any, num_workers: int, values: Mapping[str, np.ndarray]
    ) -> None:
        shapes, rules = msgspec.convert(description, tuple[Shapes, UpdateRules])
        layout = Layout(shapes, len(self._addresses), rules.sources)
        shard = Shard(layout, rules, self._index, self._threads)
        # Copied, since a variable would go on using the link's memory.
        shard.initialize({name: np.array(value) for name, value in values.items()})
        total = GradientSum(shard)
        calls: list[Any] = [shard.apply, shard.read, shard.count, shard.values]
        if self._index:
            calls += [total.offer, total.add, total.squared_norms, total.apply_scaled]
        else:
            others = Servers(self._addresses[1:])
            calls += [Rounds(shard, total, others, num_workers).synchronize]
        self._model_calls = {call.__name__: call for call in calls}
