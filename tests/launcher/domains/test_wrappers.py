"""`env.wrappers`, in every place that builds an environment."""

import contextlib
import re
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

from launcher import InputError, Launcher, evaluate, sweep
from launcher.cli import main
from launcher.config.schema import EnvSettings
from launcher.domains import environments
from launcher.jobs.actor_config import config_from, setup_for_actors
from launcher.loading.config import load_config
from tests.commands import ENVIRONMENT
from tests.runs import local_config, train
from tests.tiny_envs import Counter, Noise, resetting_late

COUNTER = "tests.tiny_envs:Counter"
STACK = {"gymnasium.wrappers:FrameStackObservation": {"stack_size": 2}}
FLATTEN = "gymnasium.wrappers:FlattenObservation"


class Scale(gymnasium.RewardWrapper):
    def __init__(self, env, by=10):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return self.by * reward


class Red(gymnasium.Wrapper):
    def render(self):
        return np.full((8, 8, 3), [1.0, 0.0, 0.0])  # from 0 to 1, as MinAtar's colours are


def end_at_once(env):
    """Changes the environment in place, and so leaves no wrapper to be seen."""
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: (step(action)[0], 7.0, True, False, {})
    return env


def mark(game):
    game.was_wrapped = True
    return game


class VecNormalize:
    step_wait = reset = step = None  # as Stable-Baselines3's, which is no Gymnasium batch


class OwnRewardNormalizer(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.running_total = 0

    def reward(self, reward):
        self.running_total += reward
        return reward / self.running_total


def built(env_id, wrappers, num_envs=2, **settings):
    env = EnvSettings(id=env_id, wrappers=wrappers, **settings)
    return contextlib.closing(environments.build(env, num_envs))


@pytest.mark.parametrize(
    "vectorization", ["auto", "sync", pytest.param("subprocess", marks=pytest.mark.slow)]
)
def test_wrappers_apply_from_the_first_to_the_last(vectorization):
    with built("CartPole-v1", [STACK, FLATTEN], vectorization=vectorization) as env:
        assert env.reset(seed=0)[0].shape == (2, 8)
    with built("CartPole-v1", [FLATTEN, STACK]) as env:
        assert env.reset(seed=0)[0].shape == (2, 2, 4)


def test_the_score_is_taken_below_a_users_own_normalizer_of_rewards():
    with built(COUNTER, [OwnRewardNormalizer], 1) as env:
        env.reset()
        assert [env.step([0]) for _ in range(3)][-1][4]["episode"]["r"][0] == 3


def test_an_environment_that_fails_to_build_is_traced_to_its_line(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"Error.*spaces/discrete.py, line \d+\)$"):
        built("gymnasium.spaces:Discrete", [], kwargs={"n": 0})
    with pytest.raises(InputError, match=r"discrete.py, line \d+, from .*test_wrappers.py, line"):
        built(lambda: spaces.Discrete(0), [])
    (tmp_path / "needy.py").write_text("\nimport no_such_simulator")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"no_such_simulator.*needy.py, line 2"):
        built("needy:Env", [])


def test_the_score_is_taken_below_a_wrapper_that_clips_rewards():
    clip = {"gymnasium.wrappers:ClipReward": {"max_reward": 1}}
    with built(COUNTER, [Scale, clip], 1) as env:
        env.reset()
        *_, (_, rewards, _, _, info) = (env.step([0]) for _ in range(3))
    assert (rewards[0], info["episode"]["r"][0]) == (1, 30)


@pytest.mark.slow
def test_training_the_evaluator_and_evaluate_all_have_them_and_resuming_needs_the_same():
    env = {"id": COUNTER, "wrappers": [STACK, {Scale: {"by": 2}}]}
    result = train(env, evaluation={"episodes": 2})
    assert result.episode_return == result.best_return == evaluate("run").mean_return == 6

    more = {"run.max_env_steps": 300}
    assert Launcher("run/config.yaml", overrides=more).run().env_steps == 300
    with pytest.raises(InputError, match=r"cannot resume .* env\.wrappers was"):
        train(env | {"wrappers": [STACK, Scale]}, run={"max_env_steps": 400})


@pytest.mark.slow
def test_a_wrapper_with_no_importable_name_is_stored_with_its_arguments():
    class Local(Scale):
        pass

    train({"id": COUNTER, "wrappers": [{Local: {"by": 3}}]})
    command = [sys.executable, "-m", "launcher", "evaluate", "run"]
    elsewhere = subprocess.run(command, env=ENVIRONMENT, capture_output=True)
    assert elsewhere.returncode == 2 and b"--trust" in elsewhere.stderr
    assert evaluate("run").mean_return == 9
    assert evaluate("run", overrides={"env.wrappers": []}).mean_return == 3
    with pytest.raises(InputError, match="cannot resume"):
        train({"id": COUNTER, "wrappers": [{Local: {"by": 4}}]}, run={"max_env_steps": 400})


@pytest.mark.slow
def test_no_compiled_stand_in_skips_a_wrapper_and_a_video_shows_it():
    config = local_config({"id": "CartPole-v1", "wrappers": [end_at_once]})
    assert Launcher(config, overrides={"trainer.compile": "auto"}).run().episode_return == 7

    evaluate("run", episodes=1, video="play.gif", overrides={"env.wrappers": [Red]})
    assert Image.open("play.gif").convert("RGB").getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.slow
def test_a_sweep_can_vary_the_wrappers():
    choices = [[], [{f"{__name__}:Scale": {"by": 5}}]]
    result = sweep(local_config(sweep={"parameters": {"env.wrappers": choices}}))
    assert result.parameters == {"env.wrappers": choices[1]}


def test_they_go_around_each_game_of_two():
    with built("envs.skirmish:Skirmish", [mark], 4) as env:
        assert [game.was_wrapped for game in env.unwrapped.games] == [True, True]


@pytest.mark.slow
def test_a_single_atari_game_takes_them_as_the_refusal_says():
    with pytest.raises(InputError, match="ale_py:AtariEnv with the kwarg game: pong"):
        built("ALE/Pong-v5", [FLATTEN])
    gray = "gymnasium.wrappers:GrayscaleObservation"
    with built("ale_py:AtariEnv", [gray], 1, kwargs={"game": "pong"}) as env:
        assert env.reset(seed=0)[0].shape == (1, 210, 160)


@pytest.mark.parametrize(
    ("env_id", "wrapper", "words"),
    [
        (COUNTER, "gymnasium.wrappers:Nothing", "env.wrappers: cannot import"),
        (COUNTER, "math:pi", "neither a class nor a function"),
        (COUNTER, "gymnasium.wrappers.ClipAction", r"env\.wrappers\.0: should be module:Name"),
        (COUNTER, {FLATTEN: None, "stack_size": 2}, "should be module:Name"),
        (COUNTER, {FLATTEN: 2}, "should be module:Name"),
        (COUNTER, {FLATTEN: {"size": 2}}, "cannot apply FlattenObservation: .*'size'"),
        (COUNTER, "gymnasium.wrappers.vector:ClipReward", "it wraps a batch"),
        (COUNTER, VecNormalize, "In place of VecNormalize, set policy.normalize_observations"),
        (VecNormalize, FLATTEN, "returns a batch.* set policy.normalize_observations"),
        (COUNTER, lambda env: None, "it returned NoneType"),
        (resetting_late(Counter), FLATTEN, "only as a vector environment"),
        pytest.param("TSP-v0", FLATTEN, "env.wrappers would be ignored", marks=pytest.mark.slow),
        pytest.param("envs.planning:TSP", FLATTEN, "takes no wrappers", marks=pytest.mark.slow),
        ("envs.skirmish:Skirmish", FLATTEN, "cannot apply FlattenObservation"),
    ],
)
def test_a_wrapper_that_cannot_be_applied_is_refused(env_id, wrapper, words):
    with pytest.raises(InputError, match=words):
        train({"id": env_id, "wrappers": [wrapper]})


def test_text_is_left_out_of_an_observation():
    space = spaces.Dict(words=spaces.Text(5), on=spaces.Discrete(2), no=spaces.Box(0, 1, (2,)))
    env = EnvSettings(id=Noise, kwargs={"space": space})
    assert set(environments.probe_spaces(env)[0]) == {"on", "no"}


def published(wrappers):
    sections = {"env": {"id": COUNTER, "wrappers": wrappers}, "actors": {}}
    config = load_config(sections | {"trainer": {"algorithm": "impala"}})
    return config, setup_for_actors(config, spaces.Discrete(2), spaces.Discrete(2))


def test_an_actor_that_joins_gets_the_wrapper_classes():
    config, setup = published([STACK, Scale])
    assert config_from(setup, {}, trust=False).env == config.env


@pytest.mark.parametrize(
    "entry",
    [
        f"{__name__}:mark",
        {f"{__name__}:mark": {"size": 1}},
        {"python_tuple": [f"{__name__}:mark", {}]},
        {"gymnasium.wrappers:TransformReward": {"func": {"python_object": "math:sqrt"}}},
    ],
)
def test_an_actor_calls_a_function_only_with_trust(entry):
    _, setup = published([])
    setup["env"]["wrappers"] = [entry]
    with pytest.raises(InputError, match=r"env\.wrappers\.0.* --trust"):
        config_from(setup, {}, trust=False)
    assert config_from(setup, {}, trust=True).env.wrappers
    assert not config_from(setup, {"env.wrappers": []}, trust=False).env.wrappers


@pytest.mark.slow
def test_minigrid_trains_from_a_config_alone(capsys):
    env = {"id": "MiniGrid-Empty-5x5-v0", "wrappers": ["minigrid.wrappers:ImgObsWrapper"]}
    train(env, policy={"encoder": "dense"})
    larger = "env.id=minigrid:MiniGrid-Empty-6x6-v0"
    assert main(["evaluate", "run", "--episodes", "1", "--set", larger]) == 0
    assert main(["evaluate", "run", "--set", "env.wrappers=[]"]) == 2
    assert re.search(
        r"'mission' is left out.*\nerror: .* but was trained with", capsys.readouterr().err
    )
