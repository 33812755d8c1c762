import re

import pytest

from launcher import Launcher
from tests.runs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "block",
    python_blocks("extending.md") + python_blocks("actions.md"),
    ids=["encoder", "policy", "loss", "heads"],
)
def test_each_extension_trains(block):
    namespace = {"__name__": "__main__"}
    exec(block, namespace)
    small = {"cluster.num_ps": 0, "run.max_env_steps": 500, "trainer.compile": "graph"}
    assert Launcher(namespace["config"], overrides=small).run().updates >= 2


@pytest.mark.slow
def test_the_python_page_runs():
    namespace = {}
    for block in python_blocks("python.md"):
        exec(block, namespace)
    assert namespace["curve"][-1]["env_steps"] == namespace["result"].env_steps
    assert namespace["reward"] == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
