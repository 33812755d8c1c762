import json

import pytest

from launcher import InputError
from launcher.cluster.topology import plan_cluster
from launcher.loading.config import load_config

A, B, C, D = (f"localhost:{port}" for port in range(11, 15))
WHOLE = {"chief": [A], "worker": [B, C], "ps": [D]}


@pytest.fixture
def plan(monkeypatch):
    def under(cluster, job=None, index=0, **settings):
        task = {"type": job, "index": index} if job else None
        variable = {"cluster": cluster, "task": task, "environment": "cloud"}
        monkeypatch.setenv("TF_CONFIG", cluster if type(cluster) is str else json.dumps(variable))
        return plan_cluster(load_config({"env": {"id": "CartPole-v1"}, "cluster": settings}))

    return under


def own(topology):
    return [task.name for task in topology.own]


@pytest.mark.parametrize("more", [{}, {"evaluator": ["elsewhere:99"]}])
def test_it_gives_the_cluster_and_the_task(plan, more):
    topology = plan(WHOLE | more, "worker", "1")
    assert [(task.name, task.address) for task in topology.own] == [("worker 2", C)]
    assert (topology.has_chief, len(topology.tasks)) == (False, 4)
    assert str(topology.hub) == "localhost:15"


@pytest.mark.parametrize(
    ("cluster", "job"),
    [
        ({"chief": ["pod:2222"]}, "chief"),
        ({"master": ["pod:2222"], "worker": [], "ps": []}, "master"),
        ({"worker": ["pod"]}, "worker"),
        ({"chief": ["pod:2222"], "evaluator": ["other:2222"]}, "chief"),
        ({"chief": ["pod:2222"]}, None),
        ({}, "chief"),
        ("{}", None),
    ],
)
def test_a_job_of_one_launcher_is_an_ordinary_run(plan, cluster, job):
    topology = plan(cluster, job, num_workers=3)
    assert (own(topology), topology.hub) == (["ps 0", "worker 0", "worker 1", "worker 2"], None)
    assert own(plan(cluster, job, num_ps=0)) == ["worker 0"]


def test_without_a_ps_the_chiefs_launcher_starts_one(plan):
    cluster = {"chief": [A], "worker": [B]}
    assert own(plan(cluster, "chief")) == ["ps 0", "worker 0"]
    assert own(follower := plan(cluster, "worker")) == ["worker 1"]
    assert follower.spec["ps"] == [A]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["{"], "should be JSON"),
        (["[]"], "should be JSON"),
        ([{"worker": A}, "worker"], r"should be JSON.*cluster"),
        ([WHOLE], "should have a task"),
        ([WHOLE, "evaluator"], "Remove the evaluator"),
        ([{}, "evaluator"], "Remove the evaluator"),
        ([WHOLE, "x"], "no task x 0"),
        ([WHOLE, "chief", 1], "no task chief 1"),
        ([WHOLE, "worker", -1], "no task worker -1"),
        ([{}, "ps"], "no task ps 0"),
        ([{}, "worker", 1], "no task worker 1"),
        ([{"chief": [A], "learner": [B]}, "chief"], "the job learner"),
        ([{"ps": [A]}, "ps"], "TF_CONFIG: worker"),
        ([{"ps": ["a"], "worker": [A]}, "ps"], "host:port"),
        ([{"ps": ["a:1"], "worker": ["b:1"]}, "ps"], "trusted_interface"),
    ],
)
def test_a_bad_one_fails_at_once(plan, arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        plan(*arguments)
