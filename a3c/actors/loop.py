"""Runs an actor's loop: load the newest weights, play a rollout, and send it."""

import dataclasses
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from logbook import Logger

from a3c.actors import wire
from a3c.actors.links import Link
from a3c.actors.steps import for_sending, length_of, size_of, to_steps, window
from a3c.actors.wire import Experience
from a3c.algorithms.base import Algorithm, shared_weights
from a3c.algorithms.normalization import RunningReturns
from a3c.config.actors import ActorSettings
from a3c.errors import InputError
from a3c.networks.weights import Weights, loader, weight_shapes
from a3c.rollout import Episode, ExperienceSource

log = Logger(__name__)

_POLL_SECS = 0.05
_LARGEST_PART = 8_000_000  # bytes of an episode, well within what any broker takes


def first_publication(link: Link, should_stop: Callable[[], bool]) -> wire.Publication | None:
    """Waits for the run's first weights. Returns None if stopped, or if the run ends."""
    while not (should_stop() or link.run_has_ended):
        if publication := _newest(link):
            return publication
        time.sleep(_POLL_SECS)
    return None


def act(
    source: ExperienceSource,
    algorithm: Algorithm,
    publication: wire.Publication,
    link: Link,
    settings: ActorSettings,
    should_stop: Callable[[], bool],
) -> None:
    """Plays until the run ends or `should_stop`. `source` must act with `algorithm`'s weights."""
    weights, name = shared_weights(algorithm), f"{socket.gethostname()}:{os.getpid()}"
    load, running_returns = loader(weights), RunningReturns(algorithm.settings.discount)
    limit = settings.max_message_bytes
    assembler = EpisodeAssembler(min(limit // 2, _LARGEST_PART))
    newer: wire.Publication | None = publication
    while not link.run_has_ended:
        if newer:
            _check_fit(newer, weights, publication)
            load(newer.weights)
            algorithm.set_progress(newer.counters, algorithm.schedule_values | newer.scheduled)
            source.set_attributes(attributes_in(newer))
            version = newer.version
        if (rollout := source.next_rollout(version)) is None:
            return
        steps = to_steps(rollout, running_returns(rollout.rewards, rollout.starts))
        played = wire.Experience(name, version, steps, rollout.episodes)
        for experience in assembler.add(played) if settings.rollouts == "episodes" else [played]:
            sent = for_sending(experience.steps, algorithm.policy.observation_space)
            experience = dataclasses.replace(experience, steps=sent)
            if (size := size_of(experience.steps)) > 0.99 * limit:
                problem = f"a rollout takes {size / 1e6:.3g} MB: raise actors.max_message_mb"
                raise InputError(problem)
            link.send(wire.encode_experience(experience, compress=settings.compress), should_stop)
        newer = _newest(link)
        if should_stop():
            return


def attributes_in(publication: wire.Publication) -> dict[str, Any]:
    values = publication.setup.get("attributes")
    return values if isinstance(values, dict) else {}


def _newest(link: Link) -> wire.Publication | None:
    content = link.newest_weights()
    try:
        return wire.decode_publication(content) if content else None
    except wire.BadMessage as problem:
        log.warning("Dropped a message of weights: {}", problem)
        return None


def _check_fit(newer: wire.Publication, weights: Weights, first: wire.Publication) -> None:
    if any(newer.setup.get(key) != first.setup.get(key) for key in ("env", "policy")):
        raise InputError("another run has taken over this address")
    if {name: value.shape for name, value in newer.weights.items()} != weight_shapes(weights):
        raise InputError("the run's weights do not fit this actor's network. Is its code the same?")


class EpisodeAssembler:
    """Makes [length, 1] experiences, each with the version of its first step.

    An episode that outgrows `max_bytes` goes in parts, and a learner bootstraps at their ends.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._unfinished: defaultdict[int, list[Experience]] = defaultdict(list)
        self._scores: list[Episode] = []

    def add(self, rollout: Experience) -> Iterator[Experience]:
        """Takes a rollout, and yields the episodes that it completes."""
        steps = rollout.steps
        self._scores += rollout.episodes
        ended = steps["terminated"] | steps["truncated"]
        for column, valid in enumerate(steps["valid"].T):
            parts = self._unfinished[column]
            stops = sorted({*(np.flatnonzero(ended[:, column]) + 1).tolist(), length_of(steps)})
            for start, stop in zip([0, *stops], stops, strict=False):
                if not valid[start:stop].any():
                    continue
                start += int(valid[start:stop].argmax())
                part = window(steps, start, stop, slice(column, column + 1))
                part = {name: array.copy() for name, array in part.items()}  # frees the rollout
                if parts and size_of(part) + sum(size_of(p.steps) for p in parts) > self._max_bytes:
                    yield self._take(parts)
                parts.append(Experience(rollout.actor, rollout.version, part))
                if ended[stop - 1, column]:
                    yield self._take(parts)

    def _take(self, parts: list[Experience]) -> Experience:
        first, last = parts[0], parts[-1].steps
        earlier, steps = [(part.steps, length_of(part.steps)) for part in parts[:-1]], {}
        for name, tail in last.items():
            # Masks, usage and final observations are left out until there are any.
            absent = np.ones_like(tail[:1])
            heads = (
                np.broadcast_to(part.get(name, absent)[:count], (count, *tail.shape[1:]))
                for part, count in earlier
            )
            steps[name] = np.concatenate([*heads, tail])
        parts.clear()
        scores, self._scores = self._scores, []
        return Experience(first.actor, first.version, steps, scores)
