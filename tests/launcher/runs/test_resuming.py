import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from a3c import load_agent
from launcher import InputError, Launcher, evaluate
from tests.runs import metrics_rows, saved_variables, train

pytestmark = pytest.mark.slow

SCHEDULED = {"learning_rate": {"start": 0.01, "end": 0}}
FROZEN = {"learning_rate": 0}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return train(trainer=SCHEDULED, run={"log_dir": tmp_path_factory.mktemp("original")}).run_dir


@pytest.fixture
def run(original):
    """A finished run of 200 steps, away from where it was made."""
    return shutil.copytree(original, Path("run").absolute())


def contents(run):
    return {p: p.read_bytes() for p in run.rglob("*") if p.is_file() and p.name != "train.log"}


def policy_weights(run):
    return {name: v for name, v in saved_variables(run).items() if name.startswith("policy/")}


def test_a_moved_runs_own_config_resumes_it_with_counters_slots_and_schedules(run, original):
    rows, before = metrics_rows(run), saved_variables(run)
    result = Launcher(run / "config.yaml", overrides={"run.max_env_steps": 220}).run()

    assert (result.run_dir, result.env_steps, result.updates) == (run, 220, 11)
    assert metrics_rows(run)[:-1] == rows
    assert metrics_rows(run)[-1]["learning_rate"] == pytest.approx(0.01 * (1 - 200 / 220))
    slot = "adam/mean_square/policy/value/kernel"
    assert (saved_variables(run)[slot] >= 0.998 * before[slot]).all()
    assert saved_variables(original)["global_step"] == 200


def test_rates_and_the_clusters_size_may_change(run):
    before = policy_weights(run)
    result = train(trainer=FROZEN, cluster={"num_envs": 2}, run={"max_env_steps": 230})
    assert (result.env_steps, result.updates) == (230, 13)
    np.testing.assert_equal(policy_weights(run), before)


def test_a_finished_run_says_so_and_changes_nothing(run, capsys):
    before = contents(run)
    result = train(trainer=SCHEDULED)
    assert (result.status, result.env_steps, result.episode_return) == ("finished", 200, 3)
    assert "already finished" in capsys.readouterr().out
    assert contents(run) == before


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"env": "CartPole-v1"}, "env.id"),
        ({"kwargs": {"length": 4}}, "env.kwargs.length"),
        ({"policy": {"core": "lstm"}}, "policy.core"),
        ({"trainer": {"optimizer": "rmsprop"}}, "trainer.optimizer"),
        ({"trainer": {"algorithm": "impala"}}, "trainer.algorithm"),
    ],
)
def test_another_model_is_refused_by_key(run, change, key):
    before = contents(run)
    with pytest.raises(InputError, match=f"{key} was .* run.log_dir.*run.initial_ckpt_dir"):
        train(**change)
    assert contents(run) == before


DAMAGE = {
    "truncated data": ("data-00000-of-00001", lambda content: content[: len(content) // 2]),
    "flipped bits": ("data-00000-of-00001", lambda content: bytes(b ^ 1 for b in content)),
    "missing data": ("data-00000-of-00001", None),
    "garbled index": ("index", lambda content: b"\xff" * len(content)),
    "empty index": ("index", lambda content: b""),
    "missing index": ("index", None),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_never_replaced(run, damage):
    suffix, spoil = DAMAGE[damage]
    file = run / f"checkpoints/model.ckpt-200.{suffix}"
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()
    before = contents(run)
    for use in (lambda: train(run={"max_env_steps": 400}), lambda: load_agent(run)):
        with pytest.raises(InputError, match=r"^cannot read checkpoint .*model.ckpt-200.*$"):
            use()
    assert contents(run) == before


def test_a_torn_line_of_metrics_does_not_spoil_the_next(run):
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"time": 17')
    train(run={"max_env_steps": 220})
    assert json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["env_steps"] == 220


def test_a_newer_format_is_refused(run):
    (run / "meta.json").write_text('{"format_version": 999}')
    for use in (train, lambda: evaluate(run)):
        with pytest.raises(InputError, match="format version 999"):
            use()


def test_a_warm_start_takes_the_weights_alone_and_only_once(run):
    settings = {"log_dir": "warm", "initial_ckpt_dir": run, "max_env_steps": 20, "seed": 5}
    result = train(trainer=FROZEN | {"optimizer": "rmsprop"}, run=settings)
    assert (result.env_steps, result.updates) == (20, 1)
    np.testing.assert_equal(policy_weights("warm"), policy_weights(run))

    copied = settings | {"initial_ckpt_dir": shutil.copytree(run, "copy")}
    assert train(trainer=FROZEN | {"optimizer": "rmsprop"}, run=copied).env_steps == 20
    shutil.rmtree(run)
    assert (
        train(trainer={"optimizer": "rmsprop"}, run=settings | {"max_env_steps": 40}).updates == 2
    )


def test_loading_only_what_fits_is_opt_in_and_lists_the_rest(run, capsys):
    settings = {"log_dir": "warm", "initial_ckpt_dir": run / "checkpoints", "max_env_steps": 20}
    with pytest.raises(InputError, match=r"logits/kernel is \(16, 2\) there and \(16, 3\) here"):
        train(kwargs={"actions": 3}, run=settings)

    train(kwargs={"actions": 3}, trainer=FROZEN, run=settings | {"initial_ckpt_partial": True})
    skipped = [line for line in capsys.readouterr().out.splitlines() if "Skipped" in line]
    assert [line.split()[2] for line in skipped] == ["policy/logits/kernel:", "policy/logits/bias:"]
    kernel = "policy/torso/encoder/dense0/kernel"
    np.testing.assert_equal(policy_weights("warm")[kernel], policy_weights(run)[kernel])


def test_other_initial_weights_are_no_resumption(run, original):
    with pytest.raises(InputError, match=r"did not begin with.*set run\.initial_ckpt_dir=null"):
        train(run={"initial_ckpt_dir": original, "max_env_steps": 220})
    assert train(run={"initial_ckpt_dir": None, "max_env_steps": 220}).updates == 11


def test_a_warm_start_from_a_larger_network_is_refused(run):
    with pytest.raises(InputError, match=r"value_torso.* is only in the checkpoint"):
        train(policy={"share_encoder": True}, run={"log_dir": "warm", "initial_ckpt_dir": run})


def test_an_agent_checks_what_it_is_given(run):
    agent = load_agent(run)
    assert [agent.act([0.0], mask=mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    with pytest.raises(InputError, match=r"its shape is \(2,\)"):
        agent.act([0.0, 1.0])
    with pytest.raises(InputError, match="allows no action"):
        agent.act([0.0], mask=[0, 0])


def test_a_path_that_looks_like_a_glob_resumes(run):
    moved = run.rename("lr[0.1]*")
    assert train(run={"log_dir": moved, "max_env_steps": 220}).updates == 11
    assert evaluate(moved, episodes=1).env_steps == 220


def test_lost_checkpoints_are_not_taken_for_a_new_run(run):
    (run / "checkpoints/model.ckpt-200.index").unlink()
    with pytest.raises(InputError, match="index file is missing"):
        train()
    (run / "checkpoints/model.ckpt-200.data-00000-of-00001").unlink()
    with pytest.raises(InputError, match="lists are missing"):
        train()


def test_an_edited_log_dir_in_a_runs_own_config_is_honoured(run, original):
    config = run / "config.yaml"
    config.write_text(config.read_text().replace(str(original), "elsewhere"))
    assert Launcher(config).run().run_dir == Path("elsewhere").absolute()
