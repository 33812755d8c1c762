"""Merges the warnings of one kind about many parts of a source into one."""

import contextlib
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator

from envs.tables.table import TableWarning

_FEW = 3  # warnings of one kind, which are left as they are
_NAMED = 10
_PARTICULARS = re.compile(r"\(.*?\)|'.*?'|[\d,.:\s-]+|s\b")  # lines, values, counts and plurals


@contextlib.contextmanager
def merged_warnings() -> Iterator[None]:
    """Holds warnings back until the end of the block."""
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    finally:
        kinds = defaultdict(list)
        for index, each in enumerate(caught):
            warning = each.message
            if isinstance(warning, TableWarning) and warning.origin.part:
                kinds[_PARTICULARS.sub("", warning.problem)].append((each, warning.origin.part))
            else:
                kinds[str(index)].append((each, ""))
        for alike in kinds.values():
            others = list(dict.fromkeys(part for _, part in alike))[1:]
            if len(others) >= _FEW:
                names = ", ".join(others[:_NAMED]) + (" and others" if others[_NAMED:] else "")
                message = f"{alike[0][0].message}. The same goes for {len(others):,} more: {names}"
                warnings.warn(message, stacklevel=3)
            else:
                for each, _ in alike:
                    warnings.warn(each.message, each.category, stacklevel=3)
