"""Scoring a saved run, in the calling process."""

import contextlib
import os
from dataclasses import dataclass
from statistics import fmean, pstdev

import pydantic

import a3c
from a3c import spaces
from a3c.errors import InputError, describe
from a3c.parameters.checkpoints import step_of
from a3c.saved_run import SavedRun
from launcher import environments, trading
from launcher.config import EnvSettings
from launcher.results import RunError
from launcher.tasks import usable_cores

_MAX_ENVS = 32


@dataclass(frozen=True)
class Evaluation:
    mean_return: float
    std_return: float
    episodes: int
    mean_length: float
    returns: list[float]
    cut_short: int  # episodes that reached max_episode_steps
    env_steps: int  # that the weights were trained for

    def __str__(self) -> str:
        return (
            f"Mean return {self.mean_return:.6g} ± {self.std_return:.3g} over {self.episodes} "
            f"episodes (from {min(self.returns):.6g} to {max(self.returns):.6g}), "
            f"with the weights of step {self.env_steps:,}"
        ) + (f". {self.cut_short} did not end, and were cut short" if self.cut_short else "")


def evaluate(
    run_dir: str | os.PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    greedy: bool = True,
    max_episode_steps: int = 100_000,
    trust: bool = False,
) -> Evaluation:
    """Plays whole episodes of the run's environment, on seeds that training never uses.

    `max_episode_steps` is for environments with no time limit, in which a greedy policy may loop.
    `trust` allows unpickling, which is needed for classes that a notebook or script defined.
    """
    if min(episodes, max_episode_steps) < 1 or seed < 0:
        raise InputError("episodes and their steps must be at least 1, and the seed at least 0")
    run = SavedRun(run_dir)
    step = step_of(run.checkpoint())
    section = run.read_section("env", trust=trust)
    trading.settle_arguments(section, run.path)
    try:
        settings = EnvSettings.model_validate(section)
    except pydantic.ValidationError as error:
        raise InputError(f"{run.model_path} is damaged: {error}") from error
    policy = a3c.load_agent(run.path, trust=trust).policy
    from a3c.evaluation import play_episodes  # needs TensorFlow, which the checks above do not

    env = environments.build(
        settings, min(episodes, _MAX_ENVS), threads=usable_cores(), step_limit=max_episode_steps
    )
    with contextlib.closing(env):
        for now, trained in (
            (env.single_observation_space, policy.observation_space),
            (env.single_action_space, policy.action_space),
        ):
            if spaces.to_data(now) != spaces.to_data(trained):
                raise InputError(f"{settings.name} now has {now}, but was trained with {trained}")
        try:
            seed = environments.evaluation_seed(seed)
            played = play_episodes(policy, env, episodes, seed=seed, greedy=greedy)
        except InputError:
            raise
        except Exception as error:
            raise RunError(f"the evaluation failed: {describe(error)}") from error
    returns = [episode.score for episode in played]
    return Evaluation(
        mean_return=fmean(returns),
        std_return=pstdev(returns),
        episodes=len(played),
        mean_length=fmean(episode.length for episode in played),
        returns=returns,
        cut_short=sum(episode.length == max_episode_steps for episode in played),
        env_steps=step,
    )
