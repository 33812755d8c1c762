import re
from pathlib import Path

import pytest

import launcher
from a3c.storage.yaml import read_yaml
from launcher.cli import main
from launcher.loading.examples import RECIPES, recipe_for
from tests.runs import ROOT

SMALL = ["cluster.num_ps=0", "run.max_env_steps=400", "trainer.compile=graph"]


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"a3c-lab {launcher.__version__}\n"


def test_every_listed_example_can_be_written_and_names_its_command(capsys):
    assert main(["init"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.partition("\n\n")[0].splitlines()]
    for name in names:
        assert main(["init", name]) == 0
        assert re.fullmatch(r"Wrote (\S+)\. To run it: \w.* \1.*\n", capsys.readouterr().out)
    assert {p.name for p in Path().iterdir()} == {p.name for p in ROOT.glob("examples/*.*")}


def test_init_replaces_no_file_and_lists_the_names_after_a_wrong_one(capsys):
    Path("cartpole.yaml").write_text("mine")
    assert main(["init", "cartpole"]) == main(["init", "../README.md"]) == 2
    assert Path("cartpole.yaml").read_text() == "mine"
    assert re.search("File exists.*There are: .*pong", capsys.readouterr().err, re.DOTALL)


def test_each_recipe_is_for_its_algorithm_and_is_documented():
    page = (ROOT / "docs/choosing-an-algorithm.md").read_text()
    for env_id, recipes in RECIPES.items():
        for algorithm, name in recipes.items():
            config, found = recipe_for(env_id, algorithm)
            assert (found, config["env"]["id"]) == (name, env_id)
            assert config["trainer"].get("algorithm", "a3c") == algorithm
            assert re.search(f"`{env_id}`.*`{name}`", page)


@pytest.mark.parametrize(
    ("options", "algorithm"),
    [([], "ppo"), (["--algorithm", "a3c"], "a3c"), (["--set", "trainer.algorithm=dqn"], "dqn")],
)
@pytest.mark.slow
def test_an_id_is_enough_to_train(options, algorithm, capsys):
    assert main(["train", "--env", "CartPole", *options, "--set", *SMALL]) == 0
    printed = capsys.readouterr().out
    assert f"Chose {algorithm}, since" in printed
    run = re.search(r"Next: .* evaluate (runs/CartPole/\S+)", printed)[1]
    assert read_yaml(Path(run, "config.yaml"))["trainer"]["algorithm"] == algorithm


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("train", "either --config FILE or --env ID"),
        ("train --env CartPole-v1 --config a.yaml", "either --config FILE or --env ID"),
        ("train --env CartPol-v1", "did you mean CartPole-v1"),
        ("train --env CartPole-v1 --algorithm trpo", "not 'trpo'"),
        ("train --env CartPole-v1 --algorithm ppo --set trainer.algorithm=dqn", "disagree"),
    ],
)
def test_train_refuses_what_it_cannot_follow(line, complaint, capsys):
    assert main(line.split()) == 2
    assert complaint in capsys.readouterr().err
