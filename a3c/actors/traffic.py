"""Measures how much experience reaches the learners, and how much of it is used or dropped."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean

DROPS = ("stale", "malformed", "oversized", "non_finite")
_LIVE_SECS = 5.0


@dataclass
class Traffic:
    """Counts the experience at one learner since its last report."""

    received_steps: int = 0
    consumed_steps: int = 0
    dropped: dict[str, float] = field(default_factory=lambda: dict.fromkeys(DROPS, 0.0))
    actors: list[str] = field(default_factory=list)  # that were heard from
    pooled: float = 0.0  # new rollouts in its pool now
    backlog: int = 0  # rollouts waiting in the transport


class TrafficTotals:
    """Adds up learners' reports into metrics."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Traffic, dict[str, float]]] = {}
        self._dropped: Counter[str] = Counter()
        self._actors: dict[str, tuple[float, float]] = {}  # when last heard, and a grace period

    def add(self, learner: str, traffic: Traffic, phase_secs: dict[str, float]) -> None:
        """Takes in one learner's report."""
        self._latest[learner] = traffic, phase_secs
        self._dropped.update(traffic.dropped)
        now = time.monotonic()
        for actor in traffic.actors:
            heard_at, grace = self._actors.get(actor, (now, _LIVE_SECS))
            # A slow actor gets longer, and a quick report from another learner only halves that.
            self._actors[actor] = now, max(_LIVE_SECS, 3 * (now - heard_at), grace / 2)

    def metrics(self) -> dict[str, float]:
        """Returns the totals over all learners, or nothing before the first report."""
        if not self._latest:
            return {}
        now = time.monotonic()
        live = sum(now - at <= grace for at, grace in self._actors.values())
        self._actors = {a: t for a, t in self._actors.items() if now - t[0] <= t[1] + 3600}
        reports = [traffic for traffic, _ in self._latest.values()]
        metrics = {
            "live_actors": live,
            "queue_depth": sum(t.pooled for t in reports) + max(t.backlog for t in reports),
        } | {f"dropped/{why}": self._dropped[why] for why in DROPS}
        rates = [_rates(t, phases) for t, phases in self._latest.values() if sum(phases.values())]
        for name in rates[0] if rates else ():
            combine = fmean if name.endswith("_share") else math.fsum
            metrics[name] = combine(learner[name] for learner in rates)
        return metrics


def _rates(traffic: Traffic, phase_secs: dict[str, float]) -> dict[str, float]:
    amounts = {
        "received_steps_per_second": traffic.received_steps,
        "consumed_steps_per_second": traffic.consumed_steps,
        "waiting_share": phase_secs.get("waiting", 0),
        "optimizing_share": phase_secs.get("gradient", 0) + phase_secs.get("parameters", 0),
    }
    return {name: amount / sum(phase_secs.values()) for name, amount in amounts.items()}
