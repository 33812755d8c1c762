"""The fuzzers' checks on seeded mutations, and bounds on the work that an input can cause."""

import contextlib
import gzip
import sys
import tracemalloc
from pathlib import Path

import msgpack
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from a3c.actors import wire
from envs.planning.tsp_files import read_cities
from envs.trading import read_bars
from tests.fuzz import actor_messages, tables

BARS = [f"2024-01-{day:02},2,4,1,3".encode() for day in range(1, 29)]
PIECES = [b"", b",", b";", b"\t", b" ", b"\n", b'"', b"[", b"{", b"-", b"9", b"e99", b"\0", b"\xff"]


def mutations(samples, pieces):
    @st.composite
    def mutated(draw):
        content = draw(st.sampled_from(samples))
        for _ in range(draw(st.integers(0, 3))):
            at = draw(st.integers(0, len(content)))
            content = content[:at] + draw(pieces) + content[at + draw(st.integers(0, 3)) :]
        return content

    return mutated()


@given(mutations(tables.SAMPLES, st.sampled_from(PIECES)))
@example(b"20240102 0A93000\t2\t#\t1\t3" + b"4" * 56 + b"\t0\n2024010\xdc200\t3\t5\t2\t4\t0")
def test_a_damaged_table_is_read_soundly_or_refused(content):
    tables.check(content)


@given(mutations(actor_messages.samples(), st.binary(max_size=3)))
def test_a_damaged_message_is_dropped_or_can_be_trained_on(content):
    actor_messages.check(content)


def work_of(function, *arguments):
    """Returns the peak bytes and the number of calls, which unlike a time are steady."""
    calls = [0]

    def count(*_):
        calls[0] += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        with contextlib.suppress(ValueError, wire.BadMessage):
            function(*arguments)
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak, calls[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=20, phases=[Phase.generate])
@given(
    read=st.sampled_from([read_bars, read_cities]),
    padding=st.sampled_from(PIECES[1:]),
    row=st.integers(0, len(BARS) - 1),
    column=st.sampled_from([0, 10, 18]),
)
def test_padding_costs_in_proportion_to_its_size(read, padding, row, column):
    padded = BARS[row][:column] + padding * 30_000 + BARS[row][column:]
    content = b"\n".join([b"date,open,high,low,close", *BARS[:row], padded, *BARS[row + 1 :]])
    Path("table").write_bytes(content)
    peak, calls = work_of(read, Path("table"))
    assert peak < 300 * len(content)
    assert calls < 200 * len(content)


def test_a_small_file_cannot_unpack_to_a_large_one():
    Path("table").write_bytes(gzip.compress(b"\n".join(BARS) + b"\n" * 50_000_000))
    with pytest.raises(ValueError, match="200 times its packed size"):
        read_bars("table")
    assert work_of(read_bars, "table")[0] < 40e6


@pytest.mark.parametrize("item", [[], {}, 0, ""])
@pytest.mark.parametrize("key", ["episodes", "steps", "unknown"])
def test_a_message_of_many_empty_items_costs_little(key, item):
    sound = msgpack.unpackb(actor_messages.samples()[0])
    content = msgpack.packb(sound | {key: [item] * 1_000_000})
    peak, calls = work_of(actor_messages.receive, content, 2 * len(content))
    assert peak < 3 * len(content)
    assert calls < 10_000
