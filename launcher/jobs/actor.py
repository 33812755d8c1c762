"""Runs an actor: one that a launcher starts, or one that joins a run by its address."""

import contextlib
import dataclasses
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from logbook import Logger

from a3c import spaces
from a3c.actors import links, loop
from a3c.actors.wire import Publication
from a3c.config.endpoints import Endpoint
from a3c.config.schedules import Counters
from a3c.errors import InputError, describe
from a3c.rollout import RolloutContext
from launcher.config.schema import Config
from launcher.domains.environments import training_seed
from launcher.domains.lookup import find_domain
from launcher.jobs.actor_config import config_from
from launcher.jobs.experience import TaskExperience, new_algorithm
from launcher.protocol.messages import Channel, Finished, Joined, Plan
from launcher.runs.result import RunError

log = Logger(__name__)

_KEEP_ALIVE_SECS = 1.0


def run_actor(plan: Plan, index: int, threads: int, channel: Channel) -> None:
    """Runs an actor that the launcher has started."""
    assert plan.actors_at and plan.config.actors
    with contextlib.ExitStack() as cleanup:
        link = cleanup.enter_context(contextlib.closing(links.connect(plan.actors_at)))
        should_stop, seed = _keeping_alive(link, channel.should_stop), plan.seed_of(index)
        context = RolloutContext(seed, f"{plan.env.name} in actor {index}", should_stop)
        algorithm = new_algorithm(plan, seed)
        source = TaskExperience(plan, algorithm, context, threads, cleanup)
        if publication := loop.first_publication(link, should_stop):
            channel.send(Joined(Counters()))
            loop.act(source, algorithm, publication, link, plan.config.actors, should_stop)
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
                config = config_from(publication.setup, overrides, trust=trust)
                _play(config, publication, link, seed, patience, cleanup)
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"the actor failed: {describe(error)}") from error
        if not link.run_has_ended:
            raise RunError(f"{endpoint} has not answered for {patience:g} s")
        log.notice("The run has ended")


def _play(
    config: Config,
    publication: Publication,
    link: links.Link,
    seed: int | None,
    patience: float,
    cleanup: contextlib.ExitStack,
) -> None:
    assert config.actors
    setup, name = publication.setup, config.env.name
    try:
        own = spaces.from_data(setup["observation_space"]), spaces.from_data(setup["action_space"])
    except (ValueError, TypeError, LookupError):
        raise InputError("the run did not say what its spaces are") from None
    plan = Plan(config, find_domain(config.env), config.env, None, own, Path())
    plan = dataclasses.replace(plan, attributes=loop.attributes_in(publication))
    seed = training_seed(secrets.randbits(31) if seed is None else seed, 1, 0)
    never = _keeping_alive(link, lambda: False)  # do not time out during a long rollout
    algorithm, context = new_algorithm(plan, seed), RolloutContext(seed, name, never)
    source = TaskExperience(plan, algorithm, context, 1, cleanup)

    def has_timed_out() -> bool:
        return time.monotonic() - link.answered_at > patience

    log.notice("Playing {} from version {:,}", name, max(0, publication.version))
    loop.act(source, algorithm, publication, link, config.actors, has_timed_out)


def _keeping_alive(link: links.Link, should_stop: Callable[[], bool]) -> Callable[[], bool]:
    """Makes `should_stop`, which a runner asks at every step, also keep the connection alive."""
    due = 0.0

    def ask() -> bool:
        nonlocal due
        if time.monotonic() >= due:
            link.keep_alive()
            due = time.monotonic() + _KEEP_ALIVE_SECS
        return should_stop()

    return ask
