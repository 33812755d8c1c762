import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runs import ROOT

SOURCES = {
    "rates": "RATE = 1.0",
    "rules": """
from envs.kernels import in_place
from envs.rates import RATE

@in_place
def charge(price):
    return price * RATE + 0.0
""",
    "engine": """
from envs import rules
from envs.kernels import kernel

@kernel
def fill(price):
    return rules.charge(price)
""",
}


def result_and_cache_hits():
    script = "from envs.engine import fill; print(fill(2.0), fill.stats.cache_hits.total())"
    return subprocess.check_output([sys.executable, "-B", "-c", script], text=True).split()


def edit(name, old, new):
    path = Path(f"envs/{name}.py")
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_any_source_that_it_is_built_from_changes():
    Path("envs").mkdir()
    shutil.copy(ROOT / "envs/kernels.py", "envs")
    for name, source in (SOURCES | {"__init__": "", "unrelated": "A = 1"}).items():
        Path(f"envs/{name}.py").write_text(source)
    assert result_and_cache_hits() == ["2.0", "0"]

    edit("unrelated", "1", "2")
    assert result_and_cache_hits() == ["2.0", "1"]
    edit("rules", "+ 0.0", "+ 0.5")
    assert result_and_cache_hits() == ["2.5", "0"]
    edit("rates", "1.0", "10.0")
    assert result_and_cache_hits() == ["20.5", "0"]


@pytest.mark.parametrize("module", ["envs.kernels", "a3c.kernels"])
@pytest.mark.parametrize("is_lost_later", [False, True])
def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch, module, is_lost_later):
    def block(name):  # with a file, since root may write to any folder
        shutil.rmtree(name, ignore_errors=True)
        Path(name).touch()

    block("home")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(Path("home").absolute()))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    if not is_lost_later:
        block("__pycache__")
    source = Path("doubling.py").absolute()
    source.write_text(f"from {module} import kernel\ndouble = kernel(lambda x: 2 * x)")
    double = runpy.run_path(str(source))["double"]
    block("__pycache__")
    assert double(2) == 4
