import json
import runpy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image

from a3c import load_agent
from a3c.config.schedules import Counters
from a3c.networks.weights import name_weights
from a3c.parameters.saver import save_only
from a3c.storage.best import record_evaluation
from a3c.storage.checkpoints import latest_checkpoint, saved_steps, step_of
from envs.planning import TSP
from envs.planning.tsp import first_states
from launcher import InputError, Launcher, evaluate, final_test, solve
from launcher.cli import main
from launcher.domains.environments import TEST_SEED
from tests.envs.planning.test_planning import ORLIB, TSPLIB, every_ending
from tests.runs import ROOT, metrics_rows, saved_variables, stored_run, train

slow = pytest.mark.slow


def config(overrides=None, **trainer):
    small = {"simulations": 4, "batch_size": 32, "min_replay_steps": 32, "compile": "graph"}
    sections = {
        "env": {"id": "TSP-v0", "kwargs": {"cities": 6}},
        "policy": {"kwargs": {"width": 8, "layers": 1, "heads": 1}},
        "trainer": {"algorithm": "gaz"} | small | trainer,
        "cluster": {"num_ps": 0, "num_envs": 16},
        "run": {"log_dir": "run", "max_games": 48},
        "evaluation": {"episodes": 16},
        "test": {"episodes": 16, "simulations": 0},
    }
    return Launcher(sections, overrides=overrides)


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    run = {"run.log_dir": tmp_path_factory.mktemp("planner") / "run"}
    return config(run, save_replay=True).run().run_dir


@slow
def test_the_final_test_runs_the_best_weights_and_no_others(planner):
    shutil.copytree(planner, "run")
    first = json.loads(Path("run/test.json").read_text())
    Path("run/test.json").unlink()  # as if it had been interrupted
    assert config(save_replay=True).run().test_objective == first["mean_objective"]
    assert final_test("run").summary() == first
    # Put weights in best/ that always go to the furthest city, as if the evaluator had.
    policy = load_agent("run").policy
    policy.set_weights([np.zeros(weight.shape) for weight in policy.weights])
    policy.embedding.kernel.value[0, 0].assign(1)
    policy.embedding.bias.value[0].assign(2)
    policy.item_head.kernel.value[0, 0].assign(1)
    save_only(Path("run/best"), name_weights(policy.weights, "policy"), Counters(7))
    record_evaluation(Path("run"), saved_steps(Path("run/checkpoints"))[-1])
    Path("run/test.json").unlink()
    result = config(save_replay=True).run()

    test = json.loads(Path("run/test.json").read_text())
    assert (test["checkpoint"], test["mean_objective"]) == (
        "best/model.ckpt-7",
        result.test_objective,
    )
    instances = TSP(6).generate(np.random.default_rng(TEST_SEED), 16)
    for points, entry in zip(instances[..., :2], test["results"], strict=True):
        tour = [0]
        while left := [city for city in range(6) if city not in tour]:
            tour.append(max(left, key=lambda city: np.linalg.norm(points[city] - points[tour[-1]])))
        assert entry["solution"] == tour


@slow
def test_resuming_keeps_the_champion_the_counters_and_the_buffer(planner):
    shutil.copytree(planner, "run")
    before = saved_variables("run")
    assert (before["algorithm/games"], before["updates"]) == (48, 6)
    assert config(save_replay=True).run().games == 48  # it has finished
    frozen = {
        "learning_rate": 0,
        "min_replay_steps": 200,
        "save_replay": True,
    }  # over one batch's moves
    config({"run.max_games": 64, "test": None}, **frozen).run()
    after = saved_variables("run")
    assert (after["algorithm/games"], after["updates"]) == (64, 8)
    source = (
        "policy"
        if after["algorithm/generation"] > before["algorithm/generation"]
        else "algorithm/policy"
    )
    np.testing.assert_allclose(
        after["algorithm/policy/embedding/kernel"], before[f"{source}/embedding/kernel"], atol=1e-6
    )
    with pytest.raises(InputError, match=r"trainer\.method was 'ptp'"):
        config(method="vanilla").run()


@slow
def test_a_warm_start_takes_the_learner_alone_to_another_size_and_method(planner):
    changes = {"run.initial_ckpt_dir": planner, "run.max_games": 16, "env.kwargs.cities": 7}
    config(changes | {"test": None, "evaluation": None}, method="vanilla", learning_rate=0).run()
    before, after = saved_variables(planner), saved_variables("run")
    name = "policy/embedding/kernel"
    np.testing.assert_array_equal(after[name], before[name])
    assert after["algorithm/games"] == 16 and "algorithm/generation" not in after


@slow
def test_solve_checks_prints_and_draws(planner, capsys):
    Path("three.tsp").write_text(TSPLIB)
    assert main(["solve", str(planner), "three.tsp", "--json", "--picture", "tour.png"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["objective"], sorted(answer["solution"])) == (12, [0, 1, 2])
    assert Image.open("tour.png").size == (1080, 720)
    Path("shop.txt").write_text(ORLIB)
    assert main(["solve", str(planner), "shop.txt"]) == 2
    assert "cannot read shop.txt: line 3" in capsys.readouterr().err


@slow
def test_enough_simulations_find_the_optimum_of_a_file(planner):
    corners = np.exp(2j * np.pi * np.array([0, 2, 4, 1, 3]) / 5)
    np.savetxt("star.csv", np.column_stack([corners.real, corners.imag]), delimiter=",")
    assert solve(planner, "star.csv", simulations=100).objective == pytest.approx(
        10 * np.sin(np.pi / 5)
    )


@slow
@pytest.mark.parametrize("network", ["attention", "actor_critic"])
def test_a_policy_trained_without_search_solves_as_it_would_play(network):
    policy = {"network": network} if network == "attention" else {"core": "lstm"}
    changes = {"trainer": {"algorithm": "ppo", "compile": "graph"}, "policy": policy}
    changes |= {"run": {"log_dir": "run", "max_env_steps": 2000}, "test": {"episodes": 4}}
    assert config(changes).run().test_objective == final_test("run").mean_objective

    points = np.random.default_rng(3).random((6, 2))
    np.savetxt("six.csv", points, delimiter=",")
    env, agent = gymnasium.make("TSP-v0", cities=6), load_agent("run")
    env.unwrapped.problem.generate = lambda rng, count: first_states(points[np.newaxis])
    (observation, info), tour = env.reset(), [0]
    for _ in range(4):
        tour.append(agent.act(observation, mask=info["action_mask"]))
        observation, *_, info = env.step(tour[-1])
    assert solve("run", "six.csv").solution[:5] == tour

    with pytest.raises(InputError, match="simulations must be 0"):
        solve("run", "six.csv", simulations=10)
    Path("three.tsp").write_text(TSPLIB)
    if network == "attention":
        assert solve("run", "three.tsp").objective == 12
    else:
        with pytest.raises(InputError, match="has 3 items, but the policy takes only 6"):
            solve("run", "three.tsp")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"env.id": "CartPole-v1", "env.kwargs": {}}, "planning problem"),
        ({"test.files": ["none.tsp"]}, "cannot read .*none.tsp"),
        ({"test.files": ["a.tsp"], "evaluation.files": ["a.tsp"]}, "and then test them"),
        ({"trainer.discount": 0.9}, "discount would be ignored"),
        ({"actors.sampling": "uniform"}, "sampling would be ignored"),
        ({"policy.core": "lstm"}, "core would be ignored"),
        ({"trainer": {"algorithm": "ppo"}}, "unless trainer.algorithm is gaz"),
        ({"trainer": {}, "run": {}, "test.simulations": 4}, "simulations must be 0"),
        ({"env": {"id": "CartPole-v1"}, "trainer": {}, "run": {}}, "test would be ignored"),
    ],
)
def test_bad_settings_are_refused(overrides, words):
    Path("a.tsp").write_text(TSPLIB)
    with pytest.raises(InputError, match=words):
        config(overrides).run()


@slow
@pytest.mark.parametrize(
    "options",
    [
        {"method": "nstep", "bootstrap_moves": 2},
        {"method": "greedy_scalar"},
        {"opponent_in_tree": "sampled"},
    ],
    ids=["nstep", "greedy_scalar", "ptp"],
)
def test_each_method_learns_short_tours(options):
    result = config({"run.max_games": 1600}, learning_rate=0.01, **options).run()
    problem = TSP(6)
    optima = [
        min(problem.objective(end[np.newaxis])[0] for end, *_ in every_ending(problem, state))
        for state in problem.generate(np.random.default_rng(TEST_SEED), 16)
    ]
    assert result.test_objective < 1.06 * np.mean(optima)  # random tours are 30% over


@slow
def test_a_job_shop_by_actors_on_a_cluster_is_validated_on_files_and_solved():
    Path("shop.txt").write_text(ORLIB)
    changes = {"env": {"id": "JobShop-v0", "kwargs": {"jobs": 4, "machines": 4}}, "actors.count": 1}
    changes |= {"cluster.num_ps": 1, "evaluation.files": ["shop.txt"], "evaluation.simulations": 8}
    result = config(changes | {"run.max_games": 600}).run()
    assert (result.status, result.best_return) == ("finished", -15)
    assert saved_variables("run")["algorithm/generation"] >= 1
    assert metrics_rows("run")[-1]["dropped/malformed"] == 0
    assert json.loads(Path("run/test.json").read_text())["env_steps"] == step_of(
        latest_checkpoint(Path("run/best"))
    )
    assert solve("run", "shop.txt", simulations=8, picture="gantt.svg").solution[1] == [0, 4, 9]


@slow
def test_ppo_can_try_a_problem():
    sections = {
        "trainer": {"algorithm": "ppo", "rollout_length": 16, "learning_rate": 0.01},
        "run": {"max_env_steps": 5000},
    }
    train(
        "TSP-v0",
        kwargs={"cities": 6},
        policy={"network": "attention", "hidden_sizes": [64, 64]},
        cluster={"num_envs": 16},
        **sections,
    )
    assert evaluate("run", episodes=200).mean_return > -2.7  # random tours average 3.13


def test_solve_refuses_a_run_on_another_kind_of_task():
    with pytest.raises(InputError, match="must be a planning problem"):
        solve(stored_run(), "any.tsp")


@slow
def test_the_knapsack_example_learns():
    example = runpy.run_path(str(ROOT / "examples/knapsack.py"), run_name="__main__")
    instances = example["Knapsack"]().generate(np.random.default_rng(TEST_SEED), 200)
    by_ratio = []
    for weights, worths, _ in instances.swapaxes(1, 2):
        order = np.argsort(weights / worths)
        by_ratio.append(worths[order][weights[order].cumsum() <= 15 / 4].sum())
    assert -json.loads(Path("runs/knapsack/test.json").read_text())["mean_objective"] > np.mean(
        by_ratio
    )
