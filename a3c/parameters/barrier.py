"""Defines when synchronous workers wait for each other.

A round closes when every member has arrived. A worker that leaves, or keeps the rest waiting too
long, stops being a member. It asks to rejoin with the first update of a new rollout, and is
admitted at the members' next first update, so that all are again at the same point of their work.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

ABSENT, EXPECTED, ARRIVED, JOINING = range(4)


class BarrierEvent(enum.IntEnum):
    """Says why a worker calls the barrier."""

    FIRST_UPDATE = enum.auto()  # of a rollout
    LATER_UPDATE = enum.auto()
    WAIT = enum.auto()
    TIME_OUT = enum.auto()
    LEAVE = enum.auto()


class Transition(NamedTuple):
    """Holds the barrier's state after an event, and what the event caused."""

    statuses: list[int]  # of each worker
    is_first_round: bool  # whether the round now open has a member's first update
    counts: bool  # the caller's update is part of this round
    evicts: bool  # the caller's time-out has removed another worker
    closes: bool  # the round ends


def advance(
    statuses: Sequence[int], is_first_round: bool, worker: int, event: int, is_late: bool
) -> Transition:
    """Applies the barrier's rules to one worker's event, as a pure function."""
    after, is_first = list(statuses), event == BarrierEvent.FIRST_UPDATE
    counts = (is_first or event == BarrierEvent.LATER_UPDATE) and after[worker] == EXPECTED
    evicts = event == BarrierEvent.TIME_OUT and is_late and EXPECTED in after
    if counts:
        after[worker] = ARRIVED
        is_first_round |= is_first
    elif is_first and after[worker] == ABSENT:
        after[worker] = JOINING
    elif event == BarrierEvent.LEAVE:
        after[worker] = ABSENT
    elif evicts:
        after = [ABSENT if status == EXPECTED else status for status in after]

    closes = EXPECTED not in after and (ARRIVED in after or JOINING in after)
    if closes:
        released = (ARRIVED, JOINING) if is_first_round or ARRIVED not in after else (ARRIVED,)
        after = [EXPECTED if status in released else status for status in after]
    return Transition(after, is_first_round and not closes, counts, evicts, closes)
