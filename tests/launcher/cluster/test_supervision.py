import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from a3c.storage.checkpoints import saved_steps
from launcher.cli import main
from launcher.cluster.restarts import Restarts
from launcher.protocol.messages import Failure
from tests.commands import Command
from tests.runs import saved_variables, summary

slow = pytest.mark.slow


@slow
@pytest.mark.parametrize(("sync", "num_ps"), [(False, 2), (True, 1)], ids=["async", "sync"])
def test_training_goes_on_after_each_kind_of_fault(sync, num_ps, capsys):
    sections = {"cluster": {"num_ps": num_ps, "silence_secs": 8}, "trainer": {"sync": sync}}
    with Command(**sections, run={"save_secs": None}) as command:
        pids = command.wait_for_training()

        def suffer(number, task):
            before = dict(pids)
            os.kill(pids[task], number)
            pids.update(command.wait_for_training(without=pids[task]))
            updates = command.rows()[-1]["updates"]
            command.wait_for(lambda: command.rows()[-1]["updates"] > updates)
            return {task for task in pids if pids[task] != before[task]}

        assert suffer(signal.SIGKILL, ("worker", 1)) == {("worker", 1)}
        assert suffer(signal.SIGSTOP, ("worker", 1)) == {("worker", 1)}
        unsaved = command.rows()[-1]["env_steps"]
        assert suffer(signal.SIGKILL, ("worker", 0)) == {("worker", 0)}
        [saved] = saved_steps(Path("run/checkpoints"))
        assert saved >= unsaved  # so the new chief found the live model
        assert suffer(signal.SIGKILL, ("ps", num_ps - 1)) == set(pids)
        assert f"goes back to its last save, at step {saved:,}" in command.log()
        assert command.rows()[-1]["env_steps"] > saved

        assert main(["status", "run", "--json"]) == 0
        status = json.loads(capsys.readouterr().out)
        assert (status["state"], status["last_save"]["env_steps"]) == ("running", saved)
        assert [task["restarts"] for task in status["tasks"]] == [1] * num_ps + [2, 3]
        assert "silent for 8 s" in status["tasks"][-1]["last_failure"]
        assert command.interrupt()[::2] == (143, "")
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"]
    main(["status", "run"])
    assert capsys.readouterr().out.startswith("Interrupted, at step")


@slow
def test_a_stuck_worker_and_a_dead_evaluator_are_replaced():
    sections = {"cluster": {"stall_secs": 25, "num_workers": 1}, "evaluation": {"every_secs": 1}}
    with Command(env="tests.tiny_envs:HangsOnce", kwargs={"pause": 0.002}, **sections) as command:
        pids = command.wait_for(lambda: "Evaluation at step" in command.log())
        os.kill(pids["evaluator", 0], signal.SIGKILL)
        Path("hang").touch()
        command.wait_for_training(without=pids["worker", 0])
        evaluations = command.log().count("Evaluation at step")
        command.wait_for(lambda: command.log().count("Evaluation at step") > evaluations)
        assert "made no progress for 25 s" in command.log()


@slow
def test_with_no_restarts_left_the_live_model_is_still_saved():
    with Command(cluster={"max_restarts": 0}, trainer={"algorithm": "ppo"}) as command:
        chief = command.wait_for_training()["worker", 0]
        trained = command.rows()[-1]["env_steps"]
        os.kill(chief, signal.SIGKILL)
        status, _, stderr = command.finish()
    assert status == 1
    assert stderr.startswith("error: worker 0 failed: it was ended by signal 9")
    assert saved_variables("run")["global_step"] >= trained


@slow
def test_a_frozen_fork_server_is_replaced_and_its_other_tasks_go_on():
    with Command(cluster={"silence_secs": 8}) as command:
        before = command.wait_for_training()
        psutil.Process(before["worker", 1]).parent().suspend()
        os.kill(before["worker", 1], signal.SIGKILL)
        after = command.wait_for_training(without=before["worker", 1])
        assert {task for task in after if after[task] != before[task]} == {("worker", 1)}
        assert "forked from has died or is frozen" in command.log()
        assert command.interrupt()[0] == 143
    assert saved_variables("run")["global_step"] == summary("run")["env_steps"]


@slow
def test_no_child_outlives_a_killed_launcher_even_if_frozen(capsys):
    with Command(env="tests.tiny_envs:WithSimulator", cluster={"num_envs": 1}) as command:
        psutil.Process(command.wait_for_training()["worker", 1]).suspend()
        assert [process.name() for process in command.descendants].count("sleep") == 2
        command.process.kill()
        command.finish()
    main(["status", "run"])
    assert capsys.readouterr().out.startswith("Killed, at step")


def test_an_error_that_repeats_is_given_up_on_unless_it_is_rare():
    def reasons(gap):
        restarts = Restarts(budget=10)
        errors = (Failure.of("worker 0", ValueError(f"at step {n}")) for n in range(3))
        return [restarts.reason_to_give_up(error, gap * n) for n, error in enumerate(errors)]

    assert [bool(reason) for reason in reasons(10)] == [False, False, True]
    assert reasons(400) == [None] * 3


def test_deaths_have_a_budget_and_pauses_that_double_until_it_settles():
    restarts, death = Restarts(budget=4), Failure("ps 0", "it was ended by signal 9")
    assert [bool(restarts.reason_to_give_up(death, now)) for now in range(5)] == [False] * 4 + [
        True
    ]
    assert [restarts.pause(now=0) for _ in range(9)] == [0, 0.5, 1, 2, 4, 8, 16, 30, 30]
    restarts.note_joining(now=100)
    assert restarts.pause(now=200) == 0


def test_a_task_that_always_hangs_spends_its_budget():
    restarts, reasons = Restarts(budget=2), []
    for now in (610, 1220, 1830):
        restarts.exclude_stalled_time(600)
        reasons.append(bool(restarts.reason_to_give_up(Failure("worker 0", "stuck"), now)))
    assert reasons == [False, False, True]
