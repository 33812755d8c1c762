"""The migration of what releases stored. `tests/fixtures/store_runs.py` wrote the archives."""

import fcntl
import json
import os
import shutil
import tarfile
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from a3c import load_agent
from a3c.storage import migrations
from a3c.storage.saved_run import SavedRun
from a3c.storage.yaml import MAX_BYTES, read_yaml
from envs.trading.settings import Settings
from launcher import InputError, Launcher, backtest, evaluate, sweep, walk_forward
from tests.runs import ROOT, metrics_rows, saved_variables

pytestmark = pytest.mark.filterwarnings("ignore:.* is from an earlier release")

REWRITTEN = ("meta.json", "training.json", "study.jsonl", "*.yaml")


def unpack(release, to="."):
    with tarfile.open(ROOT / f"tests/fixtures/{release}.tar.xz") as archive:
        archive.extractall(to, filter="data")


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request, in_scratch_directory):
    unpack(request.param)
    return request.param


def recorded(name):
    return json.loads(Path(f"{name}.json").read_text())


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def told(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    return [str(one.message) for one in caught if "earlier release" in str(one.message)]


def train_on(name, **changes):
    """Resumes with the config as its user wrote it, which leaves much to the defaults."""
    overrides = {"run.max_env_steps": 640} | changes
    return Launcher(recorded(name)["config"], overrides=overrides).run()


def settings_of(run):
    config = read_yaml(Path(run, "config.yaml"))
    shared = {key: config["policy"][key] for key in ("network", "normalize_observations")}
    rules = Settings.parse(config["env"]["kwargs"]).model_dump()
    return shared, rules, config["trainer"]["learning_rate"], config["evaluation"]


def test_only_the_descriptions_are_rewritten(release):
    before = contents(".")
    for meta in sorted(Path().rglob("meta.json"), key=lambda path: len(path.parts)):
        SavedRun(meta.parent).check_format()
        assert json.loads(meta.read_text())["format_version"] == 2
    after = contents(".")
    changed = [path for path in before if after[path] != before[path]]
    assert all(any(map(path.match, REWRITTEN)) for path in changed)


def test_a_run_is_told_once_of_the_corrections_that_apply_to_it(release):
    (message,) = told(lambda: SavedRun("stock"))
    assert "dividends" in message and "Slippage" not in message
    assert ("exact touch triggers stop_loss" in message) == (release == "0.1.0")
    assert all(line in message for line in recorded("stock/meta")["corrections"])
    assert told(lambda: [SavedRun("stock"), SavedRun("plain")]) == []
    (message,) = told(lambda: [SavedRun("trials/sweep"), SavedRun("trials/sweep/chosen")])
    assert "dividends" not in message


@pytest.mark.parametrize("name", ["stock", "secret", "trials/sweep"])
def test_a_migration_that_is_cut_off_at_any_write_ends_the_same(release, name, monkeypatch):
    def without_notes(files):  # a second attempt no longer sees every cause
        return {path: content for path, content in files.items() if path.name != "meta.json"}

    write, written = migrations.write_atomically, []

    def until_cut_off(path, content):
        if len(written) == allowed:
            raise KeyboardInterrupt
        written.append(write(path, content, durable=False))

    monkeypatch.setattr(migrations, "write_atomically", until_cut_off)
    allowed = None
    migrations.migrate(whole := Path(shutil.copytree(name, "whole", symlinks=True)))
    for count in range(len(written)):
        written[:], allowed = [], count
        with pytest.raises(KeyboardInterrupt):
            SavedRun(cut := shutil.copytree(name, f"cut-{count}", symlinks=True))
        allowed = None
        SavedRun(cut)
        assert without_notes(contents(cut)) == without_notes(contents(whole))


def test_a_read_only_folder_opens_and_stays_as_it_is():
    with tempfile.TemporaryDirectory() as scratch:
        unpack("0.1.0", scratch)
        run = Path(scratch, "portfolio")
        for path in (Path(scratch), run, *run.rglob("*")):
            path.chmod(0o555)
        before, user = contents(run), os.geteuid()
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            model = SavedRun(run).read_model()
        finally:
            os.seteuid(user)
        assert model["env"]["kwargs"]["universe"] == "common"
        assert contents(run) == before


@pytest.mark.slow
def test_a_run_that_an_older_launcher_holds_is_used_and_not_changed(release):
    before = contents("portfolio")
    with Path("portfolio/.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        result = backtest("portfolio", out_dir="report")
        with pytest.raises(InputError, match="in use by another launcher"):
            train_on("portfolio")
    assert contents("portfolio").items() >= before.items()
    assert result.bars == {"0.1.0": 29, "0.2.0": 44}[release]  # the first had one universe


def test_a_stored_password_is_removed(release):
    (message,) = told(lambda: SavedRun("secret"))
    assert "A3C_LAB_RUN_MIRROR='memory://user:***@host/run'" in message
    assert not any(b"opensesame" in content for content in contents("secret").values())


def test_files_larger_than_a_config_may_be_are_migrated_too():
    unpack("0.2.0")
    for name in ("model.yaml", "launches.yaml"):  # as wide bounds or many launches make them
        with Path("secret", name).open("a") as file:
            file.write(f"# {'x' * MAX_BYTES}\n")
    assert SavedRun("secret").read_model()["env"]["skipped_wrappers"] == []
    assert not any(b"opensesame" in content for content in contents("secret").values())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "stock", "portfolio"])
def test_a_run_acts_as_it_did_and_resumes_with_its_choices(release, name):
    record, config = recorded(name), read_yaml(Path(name, "config.yaml"))
    agent = load_agent(name)
    actions = [np.asarray(agent.act(one)).tolist() for one in record["observations"]]
    assert actions == record["actions"]

    before, rows = saved_variables(name), metrics_rows(name)
    assert train_on(name).updates == pytest.approx(2 * before["updates"], abs=1)
    unread = {key for key in before if key.startswith("rmsprop/momentum/")}  # its factor was 0
    assert saved_variables(name).keys() == before.keys() - unread
    assert metrics_rows(name)[: len(rows)] == rows
    resumed = read_yaml(Path(name, "config.yaml"))
    assert resumed["policy"].items() >= config["policy"].items()
    assert resumed["trainer"].items() >= config["trainer"].items()
    assert resumed["evaluation"] == config["evaluation"]
    assert read_yaml(Path(name, "launches.yaml"))[-1]["changes"] == [
        "run.max_env_steps was 320 and is now 640"
    ]


@pytest.mark.slow
def test_a_backtest_books_the_dividends_remembers_its_looks_and_adopts_the_prices(release):
    earlier, result = recorded("stock/backtests/test/summary"), backtest("stock")
    gain = result.buy_and_hold_return - earlier["buy_and_hold_return"]
    assert gain == pytest.approx(0.03, abs=0.005)
    assert result.looks == 2
    assert evaluate("stock").played_on == "the validation split"

    prices = pd.read_csv("stock/prices.csv")
    prices.assign(Volume=prices.Volume + 1).to_csv("stock/prices.csv", index=False)
    with pytest.raises(InputError, match="holds other prices"):
        train_on("stock")


@pytest.mark.slow
def test_a_mirror_is_evaluated_and_resumed_and_brought_up_to_date(release):
    before, earlier = contents("mirror"), recorded("mirror/summary")
    (best,) = Path("mirror/best").glob("*.index")
    scored = evaluate(Path("mirror").absolute().as_uri(), episodes=1)
    assert best.name == f"model.ckpt-{scored.env_steps}.index"
    assert contents("mirror") == before
    result = train_on("mirrored")
    assert (result.env_steps >= 640, result.best_return >= earlier["best_return"]) == (True, True)
    assert read_yaml(Path("mirrored/launches.yaml"))[-1]["start_step"] == earlier["env_steps"]
    assert recorded("mirror/meta")["format_version"] == 2
    assert Path("mirror/defaults.yaml").read_text() == Path("mirrored/defaults.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["search", "trials"])
def test_a_sweep_goes_on_and_trains_its_new_trials_like_the_old(release, name):
    config, first = recorded(name)["config"], f"{name}/sweep/trial-1/seed-0"
    trained, count = contents(f"{first}/checkpoints"), config["sweep"]["trials"] + 1
    result = sweep(config, overrides={"sweep.trials": count})
    assert list(result.trials.state) == ["complete"] * count
    assert contents(f"{first}/checkpoints") == trained
    assert settings_of(f"{name}/sweep/trial-{count}/seed-0") == settings_of(first)


@pytest.mark.slow
def test_a_walk_forward_test_is_repeated_without_training(release):
    earlier = recorded("folds/walk-forward/summary")
    result = walk_forward(recorded("folds")["config"], callbacks=[lambda _: 1 / 0])
    assert result.total_return == pytest.approx(earlier["total_return"])
    assert result.looks == 2


@pytest.mark.slow
def test_a_replay_buffer_is_taken_up():
    unpack("0.2.0")
    before = saved_variables("replay")["updates"]
    # Sixteen more steps would not fill an empty buffer far enough for any update.
    assert train_on("replay", **{"run.max_env_steps": 336}).updates == before + 2


@pytest.mark.slow
def test_a_run_keeps_the_wrapper_that_its_weights_were_trained_behind():
    unpack("0.2.0")
    assert "NormalizeObservation" in told(lambda: SavedRun("normalized"))[0]
    assert train_on("normalized").env_steps == 640
    assert read_yaml(Path("normalized/config.yaml"))["env"]["skipped_wrappers"] == []
