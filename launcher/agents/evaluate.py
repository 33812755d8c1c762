"""Scores a saved run, in the calling process."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from gymnasium.vector import VectorEnv

import a3c
from a3c.acting.info_metrics import from_info
from a3c.config.limits import MOST_REPEATS
from a3c.errors import InputError, describe
from a3c.rollout import RolloutContext, mean_metrics
from a3c.storage.checkpoints import file_of, step_of
from a3c.storage.files import replacing
from a3c.storage.saved_run import SavedRun, WeightsChoice
from envs.randomness import private_globals, seed_globals
from envs.rendering.video import VideoError, VideoRecorder
from launcher.cluster.cleanup import cleaned_up_if_killed
from launcher.domains import environments
from launcher.domains.lookup import find_domain
from launcher.loading.config import load_saved_env
from launcher.protocol.machine import usable_cores
from launcher.runs.remote import as_local
from launcher.runs.result import RunError

_MAY_OVERRIDE = tuple(
    f"env.{name}"
    for name in ("id", "kwargs", "wrappers", "agents", "info_metrics", "vectorization")
)


@dataclass(frozen=True)
class Evaluation:
    """Holds the returns of an evaluation. Its fields are also the keys of `evaluate --json`.

    Attributes:
        mean_return: Mean of the returns.
        std_return: Their standard deviation.
        episodes: Number of episodes.
        mean_length: Mean steps in an episode.
        returns: Each episode's return.
        cut_short: Episodes that reached `max_episode_steps`.
        env_steps: Steps for which the weights were trained.
        win_rate: Share of games won, in a competitive game.
        info_metrics: Mean of each task metric.
        played_on: The data used, such as "the validation split".
    """

    mean_return: float
    std_return: float
    episodes: int
    mean_length: float
    returns: list[float]
    cut_short: int
    env_steps: int
    win_rate: float | None = None
    info_metrics: dict[str, float] = field(default_factory=dict)
    played_on: str | None = None

    def summary(self) -> dict[str, Any]:
        return vars(self)

    def __str__(self) -> str:
        return (
            f"Mean return {self.mean_return:.6g} ± {self.std_return:.3g} over {self.episodes} "
            f"episodes (from {min(self.returns):.6g} to {max(self.returns):.6g}), "
            f"with the weights of step {self.env_steps:,}"
            + (f", on {self.played_on}" if self.played_on else "")
            + (f". It won {self.win_rate:.1%} of the games" if self.win_rate is not None else "")
            + "".join(f". Mean {key} {mean:.4g}" for key, mean in self.info_metrics.items())
            + (f". {self.cut_short} did not end, and were cut short" if self.cut_short else "")
        )


@cleaned_up_if_killed()
@private_globals()
def evaluate(
    run_dir: str | os.PathLike[str],
    *,
    episodes: int = 10,
    seed: int = 0,
    greedy: bool = True,
    weights: WeightsChoice | None = None,
    video: str | os.PathLike[str] | None = None,
    max_episode_steps: int | None = 100_000,
    opponent: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> Evaluation:
    """Plays whole episodes of the run's environment, on seeds that training never uses.

    Args:
        run_dir: A run's directory, or the URL of its mirror.
        episodes: Number of episodes.
        seed: Chooses the episodes, and any sampled actions.
        greedy: Takes the likeliest action. False samples one.
        weights: "best" or "latest"; see [the default](runs.md#which-weights-are-used).
        video: A file for the first episode: `.gif` (at most 1,000 frames), or with the `video`
            extra, `.mp4` or `.webm`.
        max_episode_steps: Cuts episodes short, since a greedy policy may loop where there is no
            time limit. -1 or None for never.
        opponent: In a competitive game, a run or a checkpoint. By default a random player.
        overrides: Changes to the environment by dotted key, such as `{"env.kwargs.g": 12}`. Only
            `id`, `kwargs`, `wrappers`, `agents`, `info_metrics` and `vectorization` of `env`.
        trust: Allows unpickling the classes that a notebook or script defined.

    Returns:
        The returns and their statistics.
    """
    step_limit = None if max_episode_steps == -1 else max_episode_steps
    if episodes < 1 or seed < 0 or (step_limit is not None and step_limit < 1):
        raise InputError("episodes and their steps must be at least 1, and the seed at least 0")
    if episodes > MOST_REPEATS:
        raise InputError(f"episodes: the limit is {MOST_REPEATS:,}")
    for key in overrides or ():
        if not any(f"{key}.".startswith(f"{name}.") for name in _MAY_OVERRIDE):
            raise InputError(f"cannot set {key}: evaluate takes only {', '.join(_MAY_OVERRIDE)}")
    run = SavedRun(as_local(run_dir))
    step = step_of(run.checkpoint(weights))
    settings = load_saved_env(run, trust=trust, overrides=overrides)
    domain = find_domain(settings)
    policy = a3c.load_agent(run.path, weights=weights, trust=trust).policy
    from a3c.acting.evaluation import play_episodes, warm_up  # these load TensorFlow
    from a3c.acting.selector import ActionSelector

    rival = _load_opponent(opponent, trust=trust) if opponent else None

    with contextlib.ExitStack() as stack:
        preparing = domain.prepare_evaluation(run, settings, list(overrides or ()))
        settings, played_on = stack.enter_context(preparing)
        unsaved = environments.kept_normalizers(settings)
        seed_globals(seed := environments.evaluation_seed(seed))
        limits: Any = {"threads": usable_cores(), "step_limit": step_limit}
        batch = environments.build_for_evaluation(settings, episodes, render=bool(video), **limits)
        stack.callback(batch.close)
        env = stack.enter_context(_filming(batch, video))
        own = environments.usable_spaces(settings.name, env)
        env = domain.wrap_for_evaluation(env, rival)
        for player in filter(None, (policy, rival)):
            trained = player.observation_space, player.action_space
            environments.check_same_spaces(settings.name, own, trained)
        selector = ActionSelector(policy, seed=seed, greedy=greedy, needs_values=False)
        try:
            if unsaved:
                warnings.warn(
                    f"The statistics of {' and '.join(unsaved)} were not saved, so they are "
                    "estimated again first. load_agent and exports need that wrapper, warmed up",
                    stacklevel=1,
                )
                warm_up(selector, batch, RolloutContext(seed + batch.num_envs, settings.name))
            seed_globals(seed)
            played = play_episodes(selector, env, episodes, RolloutContext(seed, settings.name))
        except (InputError, VideoError):
            raise
        except Exception as error:
            raise RunError(f"the evaluation failed: {describe(error)}") from error
    returns, metrics = [episode.score for episode in played], mean_metrics(played)
    return Evaluation(
        mean_return=fmean(returns),
        std_return=pstdev(returns),
        episodes=len(played),
        mean_length=fmean(episode.length for episode in played),
        returns=returns,
        cut_short=sum(episode.length == step_limit for episode in played),
        env_steps=step,
        win_rate=metrics.get("win_rate"),
        info_metrics=from_info(metrics),
        played_on=played_on,
    )


def _load_opponent(location: str | os.PathLike[str], *, trust: bool) -> "a3c.Policy":
    from a3c.acting.agent import load_policy

    path = Path(as_local(location)).expanduser()
    checkpoint = path.with_suffix("") if path.suffix == ".index" else path
    if not file_of(checkpoint, "index").is_file():
        return a3c.load_agent(path, trust=trust).policy
    return load_policy(SavedRun(checkpoint.absolute().parents[1]), checkpoint, trust)


@contextlib.contextmanager
def _filming(env: VectorEnv, video: str | os.PathLike[str] | None) -> Iterator[VectorEnv]:
    if video is None:
        yield env
        return
    path = Path(video).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            recorder = VideoRecorder(env, draft)
            yield recorder
            recorder.finish()
    except (VideoError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot write the video {path}: {reason}") from None
