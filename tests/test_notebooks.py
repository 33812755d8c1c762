import json
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from nbclient import NotebookClient

from tests.runs import ROOT

pytestmark = pytest.mark.slow

SHOWS = {"first_run": "image/png"}
SHOWS |= dict.fromkeys(("your_prices", "real_prices", "walk_forward"), "text/html")


def test_every_notebook_is_run_here_and_stored_without_outputs():
    paths = list(ROOT.glob("examples/*.ipynb"))
    assert {path.stem for path in paths} == set(SHOWS)
    assert not any(cell.get("outputs") for path in paths for cell in nbformat.read(path, 4).cells)


@pytest.mark.parametrize("name", SHOWS)
def test_a_notebook_runs_on_a_small_budget(name):
    notebook = nbformat.read(ROOT / f"examples/{name}.ipynb", 4)
    [settings] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    settings.source += "\nSTEPS, FOLDS = 6000, 2"
    if name in ("real_prices", "walk_forward"):  # of several runs. The others start clusters
        [cell] = [cell for cell in notebook.cells if "config = {" in cell.source]
        cell.source = cell.source.replace('"cluster": {', '"cluster": {"num_ps": 0, ')
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(SHOWS[name] in output.get("data", ()) for output in outputs)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]


def test_interrupting_the_kernel_saves_the_run_and_leaves_no_process():
    manager, client = start_new_kernel()
    try:
        config = {"env": {"id": "CartPole-v1"}, "run": {"log_dir": "run", "max_env_steps": 10**9}}
        code = f"from launcher import Launcher; Launcher({config}).run()"
        client.execute(code, stop_on_error=False)  # or the kernel may abort our next request
        while not Path("run/metrics.jsonl").exists():
            time.sleep(0.2)
        pids = [entry["pid"] for entry in json.loads(Path("run/processes.json").read_text())]
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=120)["content"]["ename"] == "KeyboardInterrupt"
        assert not any(map(psutil.pid_exists, pids))
        assert json.loads(Path("run/summary.json").read_text())["status"] == "interrupted"
        assert list(Path("run/checkpoints").glob("*.index"))
        assert client.execute("1 + 1", reply=True, timeout=30)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
