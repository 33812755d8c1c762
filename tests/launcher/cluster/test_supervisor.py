"""Drives the supervisor with simulated hosts, which assert rules of their own."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from launcher.protocol.messages import Order, Role
from launcher.protocol.tasks import CHIEF
from tests.launcher.cluster.fake_hosts import TICK_SECS, FakeHosts


def blamed(hosts):
    return [task for task, _ in hosts.monitor.blamed]


def is_saving(hosts):
    return hosts.is_told(CHIEF, Order.OTHERS_STOPPED)


def assert_finished(hosts):
    assert hosts.monitor.failure is None
    assert hosts.saved_steps == hosts.steps >= 60


def test_without_faults_each_task_starts_once_and_the_last_weights_are_saved_and_scored():
    hosts = FakeHosts().run()
    assert_finished(hosts)
    assert [start.task for start in hosts.starts] == [task.name for task in hosts.tasks]
    assert (hosts.evaluated_steps, blamed(hosts)) == (hosts.steps, [])


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("kill", "signal 9"),
        ("freeze", "silent for 5 s"),
        ("hang", "no progress for 3 s"),
        ("raise", "a bug"),
        ("disconnect", "lost its connection"),  # though no server has died
    ],
)
def test_a_worker_that_fails_is_blamed_and_rejoins_alone(kind, words):
    hosts = FakeHosts([(3, "worker 1", kind)], stall_secs=12 if kind == "freeze" else 3).run()
    assert_finished(hosts)
    [(task, cause)] = hosts.monitor.blamed
    assert (task, words in cause) == ("worker 1", True)
    [restart] = hosts.starts[len(hosts.tasks) :]
    assert (restart.task, restart.role, restart.attempt) == ("worker 1", Role.REJOINING, 1)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_a_worker_that_notices_a_dead_server_first_is_not_blamed(delay):
    faults = [(5, "worker 1", "kill"), (9, "ps 1", "kill")]
    hosts = FakeHosts(faults, delays={"ps": delay}, max_restarts=1).run()
    assert blamed(hosts) == ["worker 1", "ps 1"]
    assert_finished(hosts)


def test_workers_that_wait_for_a_frozen_server_are_not_blamed():
    hosts = FakeHosts([(4, "ps 0", "freeze")], stall_secs=3).run()
    assert blamed(hosts) == ["ps 0"]
    assert_finished(hosts)


def test_workers_that_wait_for_a_stuck_chief_to_make_the_model_are_not_blamed():
    hosts = FakeHosts([(0, CHIEF, "hang")]).run()
    assert blamed(hosts) == [CHIEF]
    assert_finished(hosts)


@pytest.mark.parametrize("kind", ["kill", "disconnect"])
def test_a_worker_that_always_fails_ends_the_run_with_the_model_saved(kind):
    hosts = FakeHosts([(2, "worker 2", kind)] * 9, max_restarts=1).run()
    assert "cluster.max_restarts" in hosts.monitor.failure.cause
    assert (hosts.count_starts("worker 2"), hosts.saved_steps) == (2, hosts.steps)


def test_bad_input_ends_the_run_at_once():
    hosts = FakeHosts([(3, "worker 1", "bad input")]).run()
    assert hosts.monitor.failure.is_bad_input
    assert (len(hosts.starts), hosts.saved_steps) == (len(hosts.tasks), hosts.steps)


def test_a_lost_host_costs_no_restart():
    hosts = FakeHosts([(2, "worker 1", "lose host")], max_restarts=0).run()
    assert_finished(hosts)
    assert hosts.count_starts("worker 1") == 2


def test_the_run_fails_if_a_servers_host_stays_away():
    hosts = FakeHosts([(3, "ps 1", "lose host")], host_secs=4).run()
    assert "cluster.host_secs" in hosts.monitor.failure.cause


@pytest.mark.parametrize("kind", ["kill", "freeze", "hang", "disconnect"])
def test_a_new_chief_saves_if_the_old_one_cannot(kind):
    hosts = FakeHosts([(is_saving, CHIEF, kind)]).run()
    assert_finished(hosts)
    assert hosts.starts[-1].role == Role.SAVING


def test_the_run_fails_if_no_chief_can_save():
    hosts = FakeHosts([(is_saving, CHIEF, "kill")] * 9).run()
    assert "could not save" in hosts.monitor.failure.cause


def test_a_stuck_worker_is_killed_before_the_chief_saves():
    hosts = FakeHosts([(3, "worker 2", "hang")], stop_at=4).run()
    assert 0 < hosts.saved_steps == hosts.steps < 60
    assert hosts.evaluated_steps is None


def test_servers_lost_before_the_last_save_are_started_again():
    hosts = FakeHosts([(is_saving, "ps 0", "kill")]).run()
    assert_finished(hosts)
    assert hosts.count_starts("ps 0") == 2


def test_servers_lost_after_the_last_save_do_not_fail_the_run():
    hosts = FakeHosts([(lambda hosts: hosts.saved_steps, "ps 0", "kill")], max_restarts=0).run()
    assert_finished(hosts)
    assert hosts.count_starts("ps 0") == 1


def test_the_servers_budget_holds_while_the_run_is_ending():
    faults = [(0, "ps 0", "kill"), (is_saving, "ps 0", "kill")]
    hosts = FakeHosts(faults, max_restarts=1).run()
    assert "cluster.max_restarts" in hosts.monitor.failure.cause
    assert hosts.count_starts("ps 0") == 2


def test_a_lost_connection_in_the_last_evaluation_is_still_reported():
    def is_scoring(hosts):
        return hosts.is_told("evaluator 0", Order.OTHERS_STOPPED)

    hosts = FakeHosts([(is_scoring, "evaluator 0", "disconnect")]).run()
    assert_finished(hosts)
    assert blamed(hosts) == ["evaluator 0"]


def test_the_run_fails_if_it_keeps_going_back_to_one_checkpoint():
    hosts = FakeHosts([(3, "ps 0", "kill"), (8, "ps 1", "kill")], max_restarts=1).run()
    assert "run.save_secs" in hosts.monitor.failure.cause


def test_a_task_that_keeps_dying_waits_twice_as_long_each_time():
    times = FakeHosts([(0, "actor 0", "kill")] * 4).run().start_times["actor 0"]
    assert list(np.diff(times) - TICK_SECS) == [0, 0.5, 1, 2]


def random_fault(rng):
    task = rng.choice(["ps 0", "ps 1", CHIEF, CHIEF, "worker 1", "evaluator 0", "actor 0"])
    kinds = ["kill", "freeze"]
    if not task.startswith("ps"):
        kinds += ["hang"]
    if task.startswith(("worker", "evaluator")):
        kinds += ["raise", "disconnect"]
    if task in ("ps 1", "worker 1"):
        kinds += ["lose host"]
    moments = [0, rng.uniform(0, 12), rng.uniform(0, 40), is_saving, lambda h: h.saved_steps]
    return rng.choice(moments), task, rng.choice(kinds)


def check_random_run(seed):
    rng = random.Random(seed)
    budget, stop_at = rng.choice([0, 1, 2, 10]), rng.choice([math.inf, rng.uniform(0, 40)])
    hosts = FakeHosts(
        [random_fault(rng) for _ in range(rng.randint(1, 6))],
        seed=seed,
        stop_at=stop_at,
        delays=dict.fromkeys(["ps", "worker", "evaluator", "actor"], (0, rng.choice([0, 1.5]))),
        max_restarts=budget,
        stall_secs=rng.choice([4, 12]),
    ).run()
    failure = hosts.monitor.failure
    assert Counter(blamed(hosts)) <= hosts.suffered, "a task is blamed for another's fault"
    if failure and failure.process != "the servers":
        assert hosts.suffered[failure.process], "the run fails for a task that had no fault"
        if "cluster.max_restarts" in failure.cause:
            assert hosts.suffered[failure.process] > budget
    charged = Counter(task for task, cause in hosts.monitor.blamed if "host" not in cause)
    excused = sum("host" in cause for task, cause in hosts.monitor.blamed if task in hosts.servers)
    server_starts = hosts.count_starts("ps 0")
    assert server_starts <= 1 + excused + sum(min(budget, charged[ps]) for ps in hosts.servers)
    for task in (CHIEF, "actor 0"):  # whose host is never lost
        assert hosts.count_starts(task) <= server_starts + budget
    if not hosts.should_stop():
        assert_finished(hosts)
    elif hosts.joined_before_stop and not (failure or hosts.servers & hosts.suffered.keys()):
        assert hosts.saved_steps == hosts.steps, "trained steps are lost"


@pytest.mark.parametrize("first_seed", range(0, 150, 25))
def test_the_rules_hold_in_random_orders_of_events(first_seed):
    for seed in range(first_seed, first_seed + 25):
        try:
            check_random_run(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
