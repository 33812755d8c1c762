"""Runs a check under atheris, a coverage-guided fuzzer. Its command line is libFuzzer's."""

import gc
import sys
import tempfile
from pathlib import Path
from types import FunctionType

_DEFAULTS = ["-max_total_time=600", "-timeout=10", "-rss_limit_mb=2000", "-print_final_stats=1"]


def fuzz(check, samples, *, package):
    """Calls `check` on mutations of `samples`, guided by the coverage of a package's code."""
    import atheris  # which only fuzzing needs

    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith(package):
            atheris.instrument_func(function)
    corpus = tempfile.mkdtemp(prefix="corpus-")
    for index, sample in enumerate(samples):
        Path(corpus, str(index)).write_bytes(sample)
    atheris.Setup([sys.argv[0], corpus, *_DEFAULTS, *sys.argv[1:]], check)
    atheris.Fuzz()
