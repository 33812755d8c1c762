import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runs import ROOT


@pytest.mark.slow
def test_a_wheel_trains_outside_the_checkout_even_beside_folders_with_our_names():
    for package in ("a3c", "envs", "launcher", "examples"):
        shutil.copytree(ROOT / package, Path("source", package))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, "source")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "./source"], check=True)
    (wheel,) = Path().glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", wheel], check=True)
    packages = {path.parent.name for path in Path("site").glob("*/__init__.py")}
    assert packages == {"a3c", "envs", "launcher"}

    for name in ("envs", "launcher"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("raise SystemExit('the wrong package')")
    Path("mine.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv as Cart")
    Path("config.yaml").write_text("env: {id: 'mine:Cart'}\nrun: {max_env_steps: 2000}")
    assert "Finished" in installed("--config", "config.yaml")
    assert "Wrote trading.yaml" in installed("init", "trading")
    assert len(list(Path("site/launcher/examples").glob("*.*"))) == len(
        [*ROOT.glob("examples/*.*")]
    )
    assert Path("site/envs/trading/backtest/templates/report.html").exists()


def installed(*arguments):
    done = subprocess.run(
        ["site/bin/a3c-lab", *arguments],
        env=os.environ | {"PYTHONPATH": str(Path("site").absolute())},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
