"""An actor: one that a launcher starts, or one that joins a run by its address."""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any

from logbook import Logger

from a3c import spaces
from a3c.actors import links, loop
from a3c.actors.wire import Publication
from a3c.algorithms.base import shared_weights
from a3c.config.endpoints import Endpoint
from a3c.config.schedules import Counters
from a3c.errors import InputError, describe
from launcher.config.schema import Config
from launcher.domains import environments
from launcher.jobs.actor_config import config_from
from launcher.jobs.experience import Player
from launcher.protocol.messages import Channel, Finished, Joined, Plan
from launcher.runs.result import RunError

log = Logger(__name__)

_TEND_SECS = 1.0


def run_actor(plan: Plan, index: int, threads: int, channel: Channel) -> None:
    assert plan.actors_at
    with contextlib.ExitStack() as cleanup:
        link = cleanup.enter_context(contextlib.closing(links.connect(plan.actors_at)))
        should_stop = _tending(link, channel.should_stop)
        name, seed = f"actor {index}", plan.seed_of(index)
        player = Player(
            plan.config,
            plan.env,
            cleanup,
            owner=name,
            seed=seed,
            threads=threads,
            should_stop=should_stop,
        )
        if publication := loop.first_publication(link, should_stop):
            channel.send(Joined(Counters()))
            _act(plan.config, player, publication, link, name, should_stop)
        channel.send(Finished())


def join_run(
    endpoint: Endpoint,
    overrides: Mapping[str, Any],
    *,
    seed: int | None,
    patience: float,
    trust: bool,
) -> None:
    """Plays until the run ends. The run says what, and how."""
    with contextlib.ExitStack() as cleanup:
        link = cleanup.enter_context(contextlib.closing(links.connect(endpoint)))

        def is_lost() -> bool:
            return time.monotonic() - link.answered_at > patience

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
                player = _joining_player(config, publication, link, seed, cleanup)
                log.notice(
                    "Playing {} from version {:,}", config.env.name, max(0, publication.version)
                )
                _act(
                    config,
                    player,
                    publication,
                    link,
                    f"{socket.gethostname()}:{os.getpid()}",
                    is_lost,
                )
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"the actor failed: {describe(error)}") from error
        if not link.run_has_ended:
            raise RunError(f"{endpoint} has not answered for {patience:g} s")
        log.notice("The run has ended")


def _act(
    config: Config,
    player: Player,
    publication: Publication,
    link: links.Link,
    name: str,
    should_stop: Callable[[], bool],
) -> None:
    assert config.actors
    loop.act(
        player,
        shared_weights(player.algorithm),
        publication,
        link,
        config.actors,
        name=name,
        discount=config.trainer.discount,
        should_stop=should_stop,
    )


def _tending(link: links.Link, should_stop: Callable[[], bool]) -> Callable[[], bool]:
    """A runner asks at every step, which is the time to keep the connection alive."""
    due = 0.0

    def ask() -> bool:
        nonlocal due
        if time.monotonic() >= due:
            link.keep_alive()
            due = time.monotonic() + _TEND_SECS
        return should_stop()

    return ask


def _joining_player(
    config: Config,
    publication: Publication,
    link: links.Link,
    seed: int | None,
    cleanup: contextlib.ExitStack,
) -> Player:
    seed = environments.training_seed(secrets.randbits(31) if seed is None else seed, 1, 0)
    keep_playing = _tending(link, lambda: False)  # a slow rollout is no silence of the run's
    player = Player(
        config,
        config.env,
        cleanup,
        owner="this actor",
        seed=seed,
        threads=1,
        should_stop=keep_playing,
    )
    try:
        theirs = [
            spaces.from_data(publication.setup[f"{k}_space"]) for k in ("observation", "action")
        ]
    except (ValueError, TypeError, LookupError):
        raise InputError("the run did not say what its spaces are") from None
    ours = player.policy.observation_space, player.policy.action_space
    environments.check_same_spaces(config.env.name, ours, (theirs[0], theirs[1]))
    return player
