import pkgutil
import re
import runpy
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from envs.trading.generators import random_walk
from launcher import Launcher, export
from launcher.cli import main
from tests.runs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SMALL = {"cluster.num_ps": 0, "run.max_env_steps": 500, "trainer.compile": "graph"}


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_blocks(page, **namespace):
    for block in python_blocks(page):
        exec(block, namespace)
    return namespace


@pytest.mark.parametrize(
    "block",
    python_blocks("extending.md") + python_blocks("actions.md"),
    ids=["encoder", "policy", "loss", "off-policy", "domain", "heads"],
)
@pytest.mark.slow
def test_each_extension_trains(block):
    namespace = {"__name__": "__main__"}
    exec(block, namespace)
    assert Launcher(namespace["config"], overrides=SMALL).run().updates >= 2


@pytest.mark.slow
def test_the_python_page_runs():
    namespace = run_blocks("python.md")
    assert namespace["curve"][-1]["env_steps"] == namespace["result"].env_steps
    assert namespace["reward"] == 1


@pytest.mark.slow
def test_the_readme_trains_and_the_export_page_plays_it(monkeypatch):
    monkeypatch.setattr("launcher.Launcher", partial(Launcher, overrides=SMALL))
    readme, observation = run_blocks("../README.md"), np.ones(4, np.float32)
    export(readme["result"].run_dir, "OUT_DIR")
    action = run_blocks("export.md", observation=observation)["action"]
    assert action == readme["agent"].act(observation)


@pytest.mark.slow
def test_the_trading_pages_run():
    frame = random_walk(3000).assign(Sentiment=np.arange(3000) % 7)
    for name in ("prices.csv", "EURUSD_201701.csv", "SPY.csv"):
        frame.to_csv(name)
    pd.concat({"AAPL": frame, "MSFT": 2 * frame}, names=["ticker"]).to_csv("stocks.csv")
    pd.DataFrame({"bid": frame.close, "ask": frame.close + 0.01}).to_csv("ticks.csv")
    Path("cpi.csv").write_text("date,cpi\n1999-11-01,168.4\n1999-12-01,168.8\n2000-01-01,169.3\n")
    assert len(run_blocks("prices.md")["bars"]) == 3000

    config = run_blocks("btgym.md")["config"]
    config["env"]["kwargs"] |= {
        "data": "prices.csv",
        "features": run_blocks("trading.md")["features"],
    }
    Launcher(config, overrides=SMALL | {"run.log_dir": "runs/featured"}).run()
    del config["env"]["kwargs"]["features"]  # a plain feed has no column for the sentiment
    Launcher(config, overrides=SMALL | {"run.log_dir": "runs/mine"}).run()
    page = run_blocks("backtests.md")
    assert len(page["cerebro"].runstrats[0][0]) == 3000 > len(page["result"].equity) > 0


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda p: p.stem)
def test_each_tutorial_can_be_followed(page, monkeypatch):
    def small(config, overrides, **options):
        return Launcher(config, overrides=overrides | SMALL | {"cluster.num_envs": 4}, **options)

    monkeypatch.setattr("launcher.Launcher", small)
    monkeypatch.setattr("envs.__path__", [*sys.modules["envs"].__path__, str(Path.cwd() / "envs")])
    steps = re.findall(
        r"(?:`(\S+)`[^`\n]*:\n\n)?^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M
    )
    names = {}
    for file, language, block in steps:
        if file.endswith((".py", ".yaml")):
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(block)
        elif language == "python":
            exec(block, names)
        elif language == "sh":
            assert main(shlex.split(block)[1:]) == 0
    assert [*Path().glob("*.gif"), *Path().rglob("report.html")]


@pytest.mark.slow
def test_the_page_for_stable_baselines3_runs(monkeypatch):
    monkeypatch.setattr("launcher.Launcher", partial(Launcher, overrides=SMALL))
    assert run_blocks("stable-baselines3.md")["action"] in (0, 1)


def test_the_page_of_commands_is_current():
    generator = runpy.run_path(str(ROOT / "docs/command_reference.py"))
    assert generator["PAGE"].read_text() == generator["page"](), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if file.name == "api.md" and "." in anchor:  # a heading that only the site has
            assert pkgutil.resolve_name(anchor).__doc__
        elif anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
