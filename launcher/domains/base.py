"""Defines the interface of a domain: a kind of task, such as trading or planning."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from gymnasium import Space
from gymnasium.vector import VectorEnv

from a3c.acting.info_metrics import INFO_PREFIX
from a3c.errors import InputError
from a3c.rollout import Episode, RolloutContext, mean_metrics
from a3c.storage.saved_run import SavedRun
from envs.randomness import private_globals
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments
from launcher.runs.result import RunResult

if TYPE_CHECKING:
    from a3c.networks.policy import Policy

Locate = Callable[[str, Any], Path]
Scorer = Callable[[Callable[[], bool]], float | None]


class Score(float):
    """Holds the score of an evaluation, with the means of `env.info_metrics` over its episodes."""

    metrics: Mapping[str, float] = {}


class Disqualified(Score):
    """Marks a score that ranks below every ordinary one, as a ruined account's does."""


@dataclass(frozen=True)
class PreparedData:
    """Holds what a domain has prepared for a run. Its arguments are laid over `env.kwargs`."""

    training_kwargs: Mapping[str, Any] = field(default_factory=dict)
    evaluation_kwargs: Mapping[str, Any] = field(default_factory=dict)
    stored_kwargs: Mapping[str, Any] = field(default_factory=dict)  # in the run's own config
    files: Mapping[str, bytes] = field(default_factory=dict)  # for the run directory to keep
    digest: str | None = None  # of the data, which must be the same on resuming
    takes_any_size: bool = False  # so the evaluator's environment may have other spaces
    config: Config | None = None  # to replace the run's, with defaults that depend on the data


class Domain:
    """Adapts a run to a kind of task. This base class changes nothing.

    An environment chooses a subclass by naming it in its `a3c_domain` attribute.
    """

    name = "gymnasium"
    next_command = "evaluate {run}"  # suggested at the end of a run
    has_instances = False  # to solve, in place of episodes to play
    has_two_players = False

    def resolve(self, config: dict[str, Any], locate: Locate) -> None:
        """Fills in defaults and makes paths absolute, in a config that is not yet checked.

        `locate(key, path)` gives the absolute form of a path that was found at a dotted key.
        """

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        """Checks the task and loads its data, once in each launcher, for as long as it runs."""
        yield PreparedData()

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        """Returns the config with any defaults that depend on what the agent observes."""
        return config

    def describe_training(self, config: Config) -> str | None:
        """Returns a line for the screen, if there is a choice that the user should know of."""
        return None

    def wrap(
        self,
        env: VectorEnv,
        config: Config,
        policy: "Policy",
        seed: int,
        version: Callable[[], int],
    ) -> VectorEnv:
        """Wraps the batch that a worker or an actor trains in. `version` gives the policy's."""
        return env

    def wrap_for_evaluation(self, env: VectorEnv, opponent: "Policy | None" = None) -> VectorEnv:
        """Wraps the batch in which a policy is scored."""
        if opponent:
            raise InputError("the environment has no place for an opponent")
        return env

    @contextlib.contextmanager
    def prepare_evaluation(
        self, run: SavedRun, env: EnvSettings, overridden: Collection[str]
    ) -> Iterator[tuple[EnvSettings, str | None]]:
        """Yields the environment that `evaluate` is to play, and words for what it plays on.

        `env` is the run's own, with the dotted keys in `overridden` changed by the user.
        """
        yield env, None

    def scorer(
        self, config: Config, env: EnvSettings, policy: "Policy", cleanup: contextlib.ExitStack
    ) -> Scorer:
        """Returns a function that scores the policy's current weights, always on the same task.

        That function is given `should_stop`, and returns None if it is cut short.
        """
        from a3c.acting.evaluation import play_episodes  # the launcher must not load TensorFlow
        from a3c.acting.selector import ActionSelector

        settings = config.evaluation
        assert settings
        count, seed = settings.episodes, environments.evaluator_seed(config)
        with private_globals(seed):
            limit = settings.max_episode_steps
            batch = environments.build_for_evaluation(env, count, step_limit=limit)
        cleanup.callback(batch.close)
        batch, name = self.wrap_for_evaluation(batch), f"{env.name} in the evaluator"
        selector = ActionSelector(
            policy,
            seed=0,
            greedy=settings.greedy,
            compilation=config.trainer.compile,
            needs_values=False,
        )

        def mean_return(stop: Callable[[], bool]) -> float | None:
            with private_globals(seed):  # which in local mode are those of training too
                played = play_episodes(selector, batch, count, RolloutContext(seed, name, stop))
            if len(played) < count:
                return None
            score = self.score_episodes(played)
            score = score if isinstance(score, Score) else Score(score)
            means = mean_metrics(played).items()
            score.metrics = {name: mean for name, mean in means if name.startswith(INFO_PREFIX)}
            return score

        return mean_return

    def score_episodes(self, episodes: Sequence[Episode]) -> float:
        """Returns the score of one evaluation."""
        return fmean(episode.score for episode in episodes)

    def finish(self, config: Config, result: RunResult) -> RunResult:
        """Does any last work in the chief's launcher, once training has ended and been saved."""
        return result
