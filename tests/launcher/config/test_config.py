import re
import runpy
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from a3c.storage.yaml import MAX_BYTES, format_yaml, parse_yaml
from launcher import InputError
from launcher.config.errors import dotted_keys
from launcher.config.schema import Config
from launcher.loading.config import load_config
from launcher.loading.source import parse_assignments
from launcher.loading.test_mode import for_test_mode
from tests.runs import ROOT

ENV = "env: {id: CartPole-v1}\n"
TYPED = """\
env:
  id: CartPole-v1
policy:
trainer:
  learning_rate: 7e-4   # a comment, café
run:
  max_env_steps: 1e6
  save_steps: 500_000
  log_level: INFO
  tag: 2024
"""


def load(text, encoding="utf-8", **overrides):
    Path("config.yaml").write_bytes(text.encode(encoding))
    return load_config("config.yaml", overrides)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configs_as_people_type_them(encoding, newline):
    config = load(TYPED.replace("\n", newline), encoding)
    assert config.trainer.learning_rate.start == 0.0007
    assert (config.run.max_env_steps, config.run.save_steps) == (1_000_000, 500_000)
    assert (config.run.log_level, config.run.tag) == ("info", "2024")


def test_an_environments_arguments_are_read_as_written():
    text = "[1e-3, 1E6, .5, 010, 09:30, 1_000, '1e3', 1.2.3, -2]"
    assert parse_yaml(text, "") == [0.001, 1e6, 0.5, 10, "09:30", 1000, "1e3", "1.2.3", -2]


def test_keys_stay_as_typed_while_values_may_be_booleans():
    text = "{ON: yes, NO: off, TRUE: &word on, *word : 1, NULL: 2, 7: 3, true: 4}"
    read = {"ON": True, "NO": False, "TRUE": True, "on": 1, "NULL": 2, 7: 3, True: 4}
    assert parse_yaml(text, "") == read
    with pytest.raises(InputError, match="duplicate key ON"):
        parse_yaml("{ON: 1, 'ON': 2}", "")
    with pytest.raises(InputError, match=r"duplicate key 1\.0"):
        parse_yaml("{1: a, 1.0: b}", "")
    assert parse_yaml("{0700: a, 700: b}", "") == {"0700": "a", 700: "b"}


@pytest.mark.parametrize("name", ["r/exp #2", "2024_01_05", "2024-01-05", "007", "1e3", "no"])
def test_a_path_stays_as_typed(name):
    typed = parse_assignments([f"run.log_dir={name}"])
    assert load(ENV, **typed).run.log_dir == Path.cwd() / name
    if "#" not in name:  # which begins a comment in a file
        assert load(ENV + f"run:\n  log_dir: {name}").run.log_dir == Path.cwd() / name


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
texts = st.text("0123456789eE_.:-+xo é\n") | st.sampled_from(["ON", "no", "TRUE", "null"])
documents = st.recursive(
    scalars | texts,
    lambda inner: st.lists(inner) | st.dictionaries(scalars | texts, inner),
    max_leaves=8,
)


@given(documents)
def test_what_is_written_reads_back(document):
    assert parse_yaml(format_yaml(document), "") == document
    assert yaml.safe_load(format_yaml(document)) == document  # as a saved run reads its model


@given(st.lists(st.sampled_from([*"[]{}:,&*?-\n\t\"'a1 ", "<<", "!!int ", "!!set ", "2024-13-45"])))
def test_any_text_parses_or_gets_a_short_error(pieces):
    try:
        parse_yaml("".join(pieces), "file")
    except InputError as error:
        assert str(error).startswith("file")
        assert "\n" not in str(error)


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ("- a", "not a mapping"),
        ("run: {seed: 1}", "env.id: is required"),
        ("env: CartPole-v1", "env: should be a section with keys such as id"),
        (ENV + "run:\n  seed: 1\n  seed: 2", "line 4: duplicate key seed, first given on line 3"),
        (ENV + "run:\n\tseed: 1", "line 3: YAML allows no tabs"),
        (ENV + "trainer: {learnin_rate: 1}", "did you mean trainer.learning_rate?"),
        (ENV + "trainer: {num_envs: 1}", "did you mean cluster.num_envs?"),
        (ENV + "trainer: {learning_rate: fast}", "trainer.learning_rate: should be a number"),
        (ENV + "trainer: {learning_rate: .nan}", "trainer.learning_rate: should be a finite"),
        (
            ENV + "trainer: {learning_rate: {start: 1, end: -1}}",
            "learning_rate.end: should be greater",
        ),
        (ENV + "trainer: {algorithm: ddpg}", "sac, td3, direct, gaz or module:Name, not 'ddpg'"),
        (
            ENV + "trainer: {epochs: 3}",
            "epochs: the chosen algorithm would ignore it; it is for ppo",
        ),
        (ENV + "trainer: {algorithm: impala, replay_steps: 9}", "would ignore it; it is for a3c"),
        (ENV + "trainer: {algorithm: ppo, epoch: 3}", "did you mean trainer.epochs?"),
        (ENV + "trainer: {replay_steps: 99}", "replay_steps would be ignored, unless one of"),
        (ENV + "trainer: {sync_timeout: 5}", "sync_timeout would be ignored, unless sync is true"),
        (ENV + "evaluation: {episode: 5}", "did you mean evaluation.episodes?"),
        (ENV + "cluster: {num_workers: yes}", "cluster.num_workers: should be a number"),
        (ENV + "run: {max_env_steps: 1.5}", "should be a whole number, not 1.5"),
        (ENV + "run: {log_dir: [a]}", "run.log_dir: should be a path"),
        (ENV + "cluster: {spec: {ps: [a], worker: ['localhost:1']}}", "should be host:port"),
        (ENV + "cluster: {spec: {ps: ['a:2'], worker: ['localhost:1']}}", "cannot reach localhost"),
        (ENV + "cluster: {spec: {ps: ['a:2'], worker: ['b:2']}}", "cluster.trusted_interface"),
        (
            ENV + "run: {max_env_steps: null}\ntrainer: {learning_rate: {start: 1, end: 0}}",
            "trainer.learning_rate needs `steps`",
        ),
        ("env: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (ENV + "#" * MAX_BYTES, "larger than the limit of 256 KiB"),
        (BOMB, "aliases expand past the limit"),
        ("a: &a [*a]", "an alias contains itself"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_config_names_its_cause(text, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        load(text)


def test_all_errors_come_together():
    with pytest.raises(InputError) as caught:
        load("env: {id: Nope-v0}\ntrainer: {discount: 2}\nclustr: {}")
    keys = [line.split(":")[0].strip() for line in str(caught.value).splitlines()]
    assert keys == ["the config has 3 errors", "env.id", "trainer.discount", "clustr"]


def test_overrides_are_yaml_and_leave_the_callers_mapping_alone():
    mapping = {"env": {"id": "CartPole-v1"}, "trainer": {"learning_rate": 0.5}}
    typed = ["run.max_env_steps=2e3", "policy.hidden_sizes=[8, 4]", "trainer.learning_rate.end=0"]
    config = load_config(mapping, parse_assignments(typed))
    assert (config.run.max_env_steps, config.policy.hidden_sizes) == (2000, [8, 4])
    assert (config.trainer.learning_rate.start, config.trainer.learning_rate.end) == (0.5, 0)
    assert mapping == {"env": {"id": "CartPole-v1"}, "trainer": {"learning_rate": 0.5}}


def test_inputs_are_relative_to_the_file_and_the_rest_to_the_working_directory():
    file = Path("configs/a.yaml")
    file.parent.mkdir()
    file.write_text(ENV + "run: {log_dir: out, initial_ckpt_dir: old}")
    run = load_config(file).run
    assert (run.log_dir, run.initial_ckpt_dir) == (Path.cwd() / "out", Path.cwd() / "configs/old")
    assert load_config(file, {"run.initial_ckpt_dir": "b"}).run.initial_ckpt_dir == Path.cwd() / "b"


def test_a_time_budget_replaces_only_the_default_step_budget():
    assert load(ENV + "run: {max_secs: 5}").run.max_env_steps is None
    assert load(ENV + "run: {max_secs: 5, max_env_steps: 9}").run.max_env_steps == 9


def test_a_spec_replaces_the_counts():
    spec = "{ps: ['localhost:1', 'localhost:2'], worker: ['127.0.0.1:3']}"
    cluster = load(ENV + f"cluster: {{num_ps: 0, num_workers: 9, spec: {spec}}}").cluster
    assert (cluster.num_ps, cluster.num_workers) == (2, 1)


def test_test_mode_keeps_the_cluster_and_trainer_and_an_atari_game():
    config = load_config(ROOT / "examples/cartpole.yaml", {"policy.encoder": "dense"})
    test = for_test_mode(config)
    assert (test.cluster, test.trainer) == (config.cluster, config.trainer)
    assert (test.env.id, test.policy.encoder) == ("ALE/Pong-v5", "auto")
    assert test.run.max_env_steps < config.run.max_env_steps
    assert not test.run.log_dir.is_relative_to(config.run.log_dir)
    assert for_test_mode(load("env: {id: ALE/Breakout-v5}")).env.id == "ALE/Breakout-v5"


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_each_example_is_valid_and_stops_on_steps(path):
    run = load_config(path).run
    assert run.max_env_steps
    assert run.max_secs is None


def test_the_reference_is_current_and_lists_every_key():
    script = runpy.run_path(str(ROOT / "docs/config_reference.py"))
    for page in script["PAGES"]:
        assert script["rewritten"](page.read_text()) == page.read_text(), page.name
    reference = (ROOT / "docs/config.md").read_text()
    settings = [key for key in dotted_keys(Config) if key.count(".") == 1]
    assert [key for key in settings if f"| `{key}` |" not in reference] == []
