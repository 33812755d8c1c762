import subprocess
import sys

import pytest

from tests.commands import ENVIRONMENT
from tests.runs import ROOT


def test_only_the_parameters_use_tensorflow_1():
    users = {
        file.parent.relative_to(ROOT).as_posix()
        for package in ("a3c", "envs", "launcher")
        for file in (ROOT / package).rglob("*.py")
        if "compat.v1" in file.read_text()
    }
    assert users == {"a3c/parameters"}


@pytest.mark.slow
def test_environments_and_config_checks_need_no_tensorflow():
    script = """
import importlib, pkgutil, sys, a3c.plugins, envs, launcher
for module in pkgutil.walk_packages(envs.__path__, "envs."):
    importlib.import_module(module.name)
launcher.Launcher("examples/pong.yaml")
for name in a3c.plugins.ALGORITHMS:
    launcher.Launcher({"env": {"id": "TSP-v0"}, "trainer": {"algorithm": name}})
print("tensorflow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"


@pytest.mark.slow
def test_a_plain_run_loads_neither_trading_nor_planning():
    script = """
import sys, launcher
config = {"env": {"id": "CartPole-v1"}, "cluster": {"num_ps": 0}, "evaluation": {}}
launcher.evaluate(launcher.Launcher(config | {"run": {"max_env_steps": 1}}).run().run_dir)
ours = [name for name in sys.modules if name.startswith(("a3c.", "envs.", "launcher."))]
unwanted = {"trading", "planning", "search", "self_play"}
print([name for name in ours if unwanted & {*name.split(".")}])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT, text=True)
    assert printed.splitlines()[-1] == "[]"


@pytest.mark.parametrize("package", ["a3c", "launcher"])
def test_every_public_name_resolves_and_is_documented(package):
    module = __import__(package)
    reference = (ROOT / "docs/api.md").read_text()
    for name in module.__all__:
        assert getattr(module, name).__name__ == name
        assert f"`{name}`" in reference


@pytest.mark.slow
def test_what_the_fork_server_loads_does_not_start_tensorflow():
    script = """
import launcher.jobs.worker
from tensorflow.python.eager import context
print(context.context()._initialized or context.context()._physical_devices is not None)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"
