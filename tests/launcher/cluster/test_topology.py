"""A pod's view of DNS is imitated."""

import socket

import pytest
import yaml

from launcher import InputError
from launcher.cluster.topology import plan_cluster
from launcher.loading.config import load_config
from tests.runs import ROOT

HERE, ELSEWHERE = ["127.0.0.1"], ["192.0.2.1"]


@pytest.fixture
def own_tasks(monkeypatch):
    """Plans as pod `pong-1`, for which DNS gives the next of `answers` after each pause."""

    def plan(answers, hostname="pong-1", **cluster):
        monkeypatch.setattr(socket, "gethostname", lambda: hostname)
        monkeypatch.setattr("time.sleep", lambda _: answers.append(answers.pop(0)))
        monkeypatch.setattr(
            "launcher.protocol.ports.resolve",
            lambda host: answers[0] if host == "pong-1.pong" else ELSEWHERE,
        )
        spec = {"ps": ["pong-0.pong:1"], "worker": ["pong-0.pong:2", "pong-1.pong:2"]}
        cluster |= {"spec": spec, "trusted_interface": "lo"}
        config = load_config({"env": {"id": "CartPole-v1"}, "cluster": cluster})
        return [task.name for task in plan_cluster(config).own]

    return plan


@pytest.mark.parametrize(("first", "hostname"), [([], "other"), (ELSEWHERE, "pong-1")])
def test_a_pod_waits_while_dns_lacks_its_name_or_has_its_old_address(own_tasks, first, hostname):
    assert own_tasks([first, first, HERE], hostname) == ["worker 1"]


def test_a_name_that_never_comes_is_named(own_tasks):
    with pytest.raises(InputError, match=r"0\.01 s for DNS to give pong-1\.pong"):
        own_tasks([[]], host_secs=0.01)


def test_a_machine_that_is_not_in_the_spec_is_refused_without_waiting(own_tasks):
    with pytest.raises(InputError, match=r"is this machine's\. Give --job"):
        own_tasks([ELSEWHERE, HERE], "laptop")


def test_the_kubernetes_job_outlasts_ten_stops_of_all_its_pods():
    job = next(yaml.safe_load_all((ROOT / "examples/kubernetes.yml").read_text()))["spec"]
    assert job["backoffLimit"] > 10 * job["parallelism"]
