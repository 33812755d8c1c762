"""How much experience reaches the learners, and what becomes of it."""

import time
from collections import Counter
from dataclasses import dataclass, field

DROPS = ("stale", "malformed", "oversized", "non_finite")
_LIVE_SECS = 5.0


@dataclass
class Traffic:
    """At one learner, since its last report."""

    received_steps: int = 0
    consumed_steps: int = 0
    dropped: dict[str, float] = field(default_factory=lambda: dict.fromkeys(DROPS, 0.0))
    actors: list[str] = field(default_factory=list)  # that were heard from
    pooled: float = 0.0  # new rollouts in its pool now
    backlog: int = 0  # and in the transport


class TrafficTotals:
    """Adds up learners' reports into metrics."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Traffic, dict[str, float]]] = {}
        self._dropped: Counter[str] = Counter()
        self._actors: dict[
            str, tuple[float, float]
        ] = {}  # when each was heard, and for how long that holds

    def add(self, learner: str, traffic: Traffic, phase_secs: dict[str, float]) -> None:
        self._latest[learner] = traffic, phase_secs
        self._dropped.update(traffic.dropped)
        now = time.monotonic()
        for actor in traffic.actors:
            heard_at, grace = self._actors.get(actor, (now, _LIVE_SECS))
            # A slow actor is not a dead one, and another learner's report says nothing of its pace.
            self._actors[actor] = now, max(_LIVE_SECS, 3 * (now - heard_at), grace / 2)

    def metrics(self) -> dict[str, float]:
        if not self._latest:
            return {}
        now = time.monotonic()
        living = sum(now - at <= grace for at, grace in self._actors.values())
        self._actors = {a: t for a, t in self._actors.items() if now - t[0] <= t[1] + 3600}
        reports = [traffic for traffic, _ in self._latest.values()]
        metrics = {
            "live_actors": living,
            "queue_depth": sum(t.pooled for t in reports) + max(t.backlog for t in reports),
        } | {f"dropped/{why}": self._dropped[why] for why in DROPS}
        timed = [
            (t, phases, total)
            for t, phases in self._latest.values()
            if (total := sum(phases.values()))
        ]
        if timed:
            waiting = sum(phases.get("waiting", 0) / total for _, phases, total in timed)
            busy = sum(
                (p.get("gradient", 0) + p.get("parameters", 0)) / total for _, p, total in timed
            )
            metrics |= {
                "received_steps_per_second": sum(t.received_steps / total for t, _, total in timed),
                "consumed_steps_per_second": sum(t.consumed_steps / total for t, _, total in timed),
                "waiting_share": waiting / len(timed),
                "optimizing_share": busy / len(timed),
            }
        return metrics
