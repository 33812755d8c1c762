"""Runs an actor: one that a launcher starts, or one that joins a run by its address."""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c import spaces
from a3c.actors import links, loop
from a3c.actors.wire import Publication
from a3c.algorithms.base import shared_weights
from a3c.config.endpoints import Endpoint
from a3c.config.schedules import Counters
from a3c.errors import InputError, describe
from launcher.domains.environments import training_seed
from launcher.domains.lookup import find_domain
from launcher.jobs.actor_config import config_from
from launcher.jobs.experience import TaskExperience, new_algorithm
from launcher.protocol.messages import Channel, Finished, Joined, Plan
from launcher.runs.result import RunError

log = Logger(__name__)

_KEEP_ALIVE_SECS = 1.0


class _Actor:
    """Plays in its own environments, and sends the rollouts over `link`."""

    def __init__(
        self,
        plan: Plan,
        link: links.Link,
        cleanup: contextlib.ExitStack,
        *,
        owner: str,
        seed: int,
        threads: int = 1,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._config, self._link, self._should_stop = plan.config, link, should_stop
        self._keep_alive_at = 0.0
        algorithm = new_algorithm(plan, seed)
        self._weights = shared_weights(algorithm)
        self._source = TaskExperience(
            plan, algorithm, cleanup, owner=owner, seed=seed, threads=threads, should_stop=self.poll
        )

    def poll(self) -> bool:
        """Keeps the connection alive, and says whether to stop. A runner asks at every step."""
        if time.monotonic() >= self._keep_alive_at:
            self._link.keep_alive()
            self._keep_alive_at = time.monotonic() + _KEEP_ALIVE_SECS
        return self._should_stop()

    def act(self, publication: Publication, name: str, should_stop: Callable[[], bool]) -> None:
        assert self._config.actors
        loop.act(
            self._source,
            self._weights,
            publication,
            self._link,
            self._config.actors,
            name=name,
            discount=self._config.trainer.discount,
            should_stop=should_stop,
        )


def run_actor(plan: Plan, index: int, threads: int, channel: Channel) -> None:
    """Runs an actor that the launcher has started."""
    assert plan.actors_at
    with contextlib.ExitStack() as cleanup:
        link = cleanup.enter_context(contextlib.closing(links.connect(plan.actors_at)))
        name, seed, stop = f"actor {index}", plan.seed_of(index), channel.should_stop
        actor = _Actor(
            plan, link, cleanup, owner=name, seed=seed, threads=threads, should_stop=stop
        )
        if publication := loop.first_publication(link, actor.poll):
            channel.send(Joined(Counters()))
            actor.act(publication, name, actor.poll)
        channel.send(Finished())


def join_run(
    endpoint: Endpoint,
    overrides: Mapping[str, Any],
    *,
    seed: int | None,
    patience: float,
    trust: bool,
) -> None:
    """Plays for the run at `endpoint`, with the settings that it publishes, until it ends."""
    with contextlib.ExitStack() as cleanup:
        link = cleanup.enter_context(contextlib.closing(links.connect(endpoint)))
        log.notice("Waiting for weights from {}", endpoint)
        deadline = time.monotonic() + patience
        publication = loop.first_publication(link, lambda: time.monotonic() > deadline)
        if publication is None and not link.run_has_ended:
            doubt = ", and are the keys right" if endpoint.transport == "zeromq" else ""
            raise RunError(
                f"no weights came from {endpoint} in {patience:g} s. Is a run there{doubt}?"
            )
        try:
            if publication:
                plan = _plan_from(publication.setup, overrides, trust)
                seed = training_seed(secrets.randbits(31) if seed is None else seed, 1, 0)
                # It is given no `should_stop`, so that it does not time out during a long rollout.
                actor = _Actor(plan, link, cleanup, owner="this actor", seed=seed)
                version = max(0, publication.version)
                log.notice("Playing {} from version {:,}", plan.env.name, version)
                name = f"{socket.gethostname()}:{os.getpid()}"
                actor.act(publication, name, lambda: time.monotonic() - link.answered_at > patience)
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"the actor failed: {describe(error)}") from error
        if not link.run_has_ended:
            raise RunError(f"{endpoint} has not answered for {patience:g} s")
        log.notice("The run has ended")


def _plan_from(setup: Mapping[str, Any], overrides: Mapping[str, Any], trust: bool) -> Plan:
    config = config_from(setup, overrides, trust=trust)
    try:
        own = spaces.from_data(setup["observation_space"]), spaces.from_data(setup["action_space"])
    except (ValueError, TypeError, LookupError):
        raise InputError("the run did not say what its spaces are") from None
    return Plan(config, find_domain(config.env), config.env, None, own, Path())
