"""The variables are set by the tests, to what Slurm 22.05 gave on two nodes."""

import os
import subprocess
from pathlib import Path

import pytest

from launcher import InputError
from launcher.cluster.topology import plan_cluster
from launcher.loading.config import load_config
from tests.runs import ROOT

BATCH = {"JOB_ID": 60, "NTASKS": 4, "PROCID": 0, "NODEID": 0, "LOCALID": 0}
STEP = BATCH | {"STEP_ID": 0, "JOB_NODELIST": "127.0.0.[1-2]", "TASKS_PER_NODE": "2(x2)"}


@pytest.fixture
def plan(monkeypatch):
    def under_slurm(variables, **cluster):
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        cluster = {"num_workers": 7, "trusted_interface": "lo"} | cluster
        return plan_cluster(load_config({"env": {"id": "CartPole-v1"}, "cluster": cluster}))

    return under_slurm


@pytest.mark.parametrize(
    "nodes", [[0, 0, 1, 1], [0, 1, 0, 1], [1, 0, 0, 1]], ids=["block", "cyclic", "arbitrary"]
)
def test_each_task_is_started_once_and_on_the_node_of_its_address(plan, nodes):
    started = []
    for rank, node in enumerate(nodes):
        topology = plan(
            STEP | {"PROCID": rank, "NODEID": node, "LOCALID": nodes[:rank].count(node)}
        )
        assert {task.address.split(":")[0] for task in topology.own} == {f"127.0.0.{node + 1}"}
        started += [task.name for task in topology.own]
    assert sorted(started) == [task.name for task in topology.tasks]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("interface", ["lo", None])
def test_a_batch_script_without_srun_runs_the_whole_cluster_on_its_one_node(plan, interface):
    topology = plan(BATCH | {"JOB_NODELIST": "n1"}, trusted_interface=interface)
    assert (len(topology.own), topology.hub) == (8, None)


def test_a_batch_script_without_srun_is_told_that_it_cannot_use_other_nodes(plan):
    with pytest.raises(InputError, match=r"has 2 nodes.*Put srun before the command"):
        plan(BATCH | {"JOB_NODELIST": "n[1-2]"})
    with pytest.warns(UserWarning, match="uses one node"):
        assert plan({}, trusted_interface=None).hub is None


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [(range(4, 8), [(4, 5), (6, 7)]), (range(8), [(0, 1), (4, 5)])],
    ids=["bound", "not bound"],
)
def test_a_nodes_cores_are_divided_once(plan, monkeypatch, allowed, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed))
    monkeypatch.setattr("launcher.protocol.machine._PROCESS", Path())
    one_node = {"JOB_NODELIST": "127.0.0.1", "NTASKS": 2, "TASKS_PER_NODE": 2, "CPUS_ON_NODE": 8}
    topology = plan(STEP | one_node | {"PROCID": 1, "LOCALID": 1}, num_workers=4)
    assert [(task.cores, task.threads) for task in topology.own] == [(c, 2) for c in expected]


@pytest.mark.parametrize(("status", "asked"), [(143, "requeue 60\n"), (0, ""), (1, ""), (2, "")])
def test_the_example_passes_on_its_cores_and_requeues_only_after_a_signal(status, asked):
    script = f'srun() {{ echo "$1"; return {status}; }}; scontrol() {{ echo "$@"; }}; source "$0"'
    command = ["bash", "-c", script, ROOT / "examples/slurm.sh"]
    variables = os.environ | {"SLURM_JOB_ID": "60", "SLURM_CPUS_PER_TASK": "6"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, f"--cpus-per-task=6\n{asked}")
