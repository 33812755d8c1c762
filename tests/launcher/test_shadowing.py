import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import ENVIRONMENT

pytestmark = pytest.mark.slow

CART = "from gymnasium.envs.classic_control import CartPoleEnv\nclass Cart(CartPoleEnv): pass\n"
REGISTERS = """
import pathlib, gymnasium
from .my_env import Cart
gymnasium.register("Mine-v0", "envs.my_env:Cart")
HERE = pathlib.Path(__file__).parent
"""
AS_THE_COMMAND = ["-P", "-c", "import launcher.cli as c; raise SystemExit(c.console_script())"]


def write_envs(**modules):
    Path("envs").mkdir()
    for name, text in {"my_env": CART, **modules}.items():
        Path("envs", f"{name}.py").write_text(text)


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("modules", "imports"),
    [
        ({}, "import envs.my_env"),
        ({"__init__": REGISTERS}, "import launcher, envs.my_env"),
        ({"__init__": REGISTERS}, "import envs.my_env, launcher"),
    ],
    ids=["bare", "launcher first", "theirs first"],
)
def test_a_script_has_both_its_own_modules_and_ours(modules, imports):
    write_envs(**modules)
    script = f"{imports}, envs.skirmish, gymnasium\ngymnasium.spec('Trading-v0')\n"
    if modules:
        script += "from envs import *\nassert HERE.samefile('envs')\n"
        script += "assert type(gymnasium.make('envs:Mine-v0').unwrapped) is Cart"
    done = python("-c", script)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("program", "modules", "env_id"),
    [
        (["-m", "launcher"], {"__init__": REGISTERS}, "envs:Mine-v0"),
        (AS_THE_COMMAND, {}, "envs.my_env:Cart"),
    ],
    ids=["module", "command"],
)
def test_every_process_of_a_cluster_finds_both(program, modules, env_id):
    write_envs(**modules)
    settings = "env.vectorization=subprocess cluster.num_envs=1 cluster.num_workers=1"
    settings += " trainer.compile=graph run.max_env_steps=200"
    done = python(*program, "train", "--env", env_id, "--set", *settings.split())
    assert (done.returncode, done.stderr) == (0, "")
    assert "Finished" in done.stdout


@pytest.mark.parametrize("program", [["-m", "launcher"], AS_THE_COMMAND], ids=["module", "command"])
def test_a_failing_initializer_is_named(program):
    write_envs(__init__="import absent_simulator")
    done = python(*program, "train", "--env", "envs.my_env:Cart")
    assert done.returncode == 2
    assert "envs/__init__.py failed" in done.stderr
    assert "absent_simulator" in done.stderr


def test_a_module_with_one_of_our_names_gets_a_warning():
    write_envs(trading="")
    assert "own envs.trading hides the one in" in python("-c", "import envs").stderr
