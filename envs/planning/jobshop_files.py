"""Reads a job shop, in OR-Library's layout or in Taillard's."""

import re
from pathlib import Path

import numpy as np

from envs.planning.lines import Line, read_text, split_lines
from envs.planning.shop import Shop

MOST_OPERATIONS = 2000
_LONGEST = 10**6
_INSTANCE_TITLE = re.compile(r"instance\s+(?P<name>\S+)$|Nb of jobs", re.I)


def read_shop(path: Path, encoding: str | None = None, instance: str | int | None = None) -> Shop:
    """Reads a job shop. OR-Library has a row of machine and time pairs for each job.

    Taillard has a row of times for each, and then a row of machines, counted from 1, for each.
    """
    lines = split_lines(read_text(path, encoding))
    if tsplib := next((line for line in lines if re.match(r"\w+_SECTION", line.text)), None):
        raise tsplib.error("this is a TSPLIB file, and not a job shop")
    lines = _choose_instance(lines, instance)
    numeric = [line for line in lines if re.match(r"[-+]?\d", line.text)]  # the rest are titles
    header = next((line for line in numeric if not re.search(r"[a-zA-Z]", line.text)), None)
    if header is None or len(size := _integers(header)) < 2 or 0 in size[:2]:
        raise (header or lines[0]).error("it should begin with the numbers of jobs and of machines")
    jobs, count = size[:2]
    if jobs * count > MOST_OPERATIONS:
        raise header.error(f"{jobs * count:,} operations are over the limit of {MOST_OPERATIONS:,}")

    body = [line for line in numeric if line.number > header.number]
    has_pairs = bool(body) and len(_integers(body[0])) > 1.5 * count
    height, width = (jobs, 2 * count) if has_pairs else (2 * jobs, count)
    rows = [_integers(line) for line in body[:height]]
    for line, row in zip(body, rows, strict=False):
        if len(row) != width:
            raise line.error(f"it has {len(row)} numbers, where {count} machines need {width}")
    if len(body) < height:
        raise lines[-1].error(f"the file ends after {len(body)} of its {height} rows")
    if len(body) > height:
        raise body[height].error(f"its {jobs} jobs have ended. A file must hold one instance")

    table = np.array(rows)
    machines, durations = (
        (table[:, ::2], table[:, 1::2]) if has_pairs else (table[jobs:], table[:jobs])
    )
    first = int(machines[0].min() > 0)
    for line, route in zip(body[-jobs:], machines, strict=True):
        if sorted(route) != list(range(first, first + count)):
            raise line.error(
                f"a job must use each machine from {first} to {first + count - 1} once"
            )
    for line, times in zip(body, durations, strict=False):
        if times.max() > _LONGEST:
            raise line.error(f"a time is over the limit of {_LONGEST:,}")
    return Shop(machines - first, durations)


def _choose_instance(lines: list[Line], choice: str | int | None) -> list[Line]:
    """Returns the lines of one instance. Each begins with a title, if the file has several."""
    titles = {
        at: title for at, line in enumerate(lines) if (title := _INSTANCE_TITLE.match(line.text))
    }
    if len(titles) < 2 or len({title["name"] is None for title in titles.values()}) > 1:
        titles = {at: title for at, title in titles.items() if title["name"]}
    starts = list(titles) if len(titles) > 1 else [0]
    numbers = [str(number) for number in range(1, len(starts) + 1)]
    names = [(title["name"] or "").lower() for title in titles.values()]
    if choice is None and len(starts) == 1:
        return lines
    for known in (names, numbers):
        if choice is not None and (wanted := str(choice).lower()) in known:
            at = known.index(wanted)
            return lines[starts[at] : [*starts, len(lines)][at + 1]]
    listed = ", ".join(list(filter(None, names))[:10] or numbers[:10]) + ", ..." * (
        len(starts) > 10
    )
    problem = (
        f"it holds {len(starts)} instances" if choice is None else f"it has no instance {choice}"
    )
    raise ValueError(f"{problem}. Choose with --instance among {listed}")


def _integers(line: Line) -> list[int]:
    numbers = [
        line.to_number(word) for word in re.findall(r"[^\s,;]+", line.text.partition("#")[0])
    ]
    if wrong := [number for number in numbers if number < 0 or not number.is_integer()]:
        raise line.error(f"{wrong[0]:g} should be a whole number from 0")
    return [int(number) for number in numbers]
