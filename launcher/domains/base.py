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
    """Holds what a domain has prepared for a run.

    Attributes:
        training_kwargs: changes to `env.kwargs` for the workers, not stored with the run.
        evaluation_kwargs: the same for the evaluator.
        stored_kwargs: changes to `env.kwargs` in the stored config, which `evaluate` uses.
        files: contents by name, for the run directory to keep.
        digest: what identifies the data. A run whose digest has changed cannot be resumed.
        takes_any_size: whether the evaluator's environment may have other spaces.
        config: a config to replace the run's, with defaults that depend on the data.
    """

    training_kwargs: Mapping[str, Any] = field(default_factory=dict)
    evaluation_kwargs: Mapping[str, Any] = field(default_factory=dict)
    stored_kwargs: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    digest: str | None = None
    takes_any_size: bool = False
    config: Config | None = None


class Domain:
    """Adapts a run to a kind of task. This base class changes nothing.

    An environment chooses a subclass by naming it in its `a3c_domain` attribute.

    Attributes:
        next_command: the command that a run suggests at its end.
    """

    name = "gymnasium"
    next_command = "evaluate {run}"
    has_instances = False  # to solve, in place of episodes to play
    has_agents = False

    def resolve(self, config: dict[str, Any], locate: Locate) -> None:
        """Fills in defaults and makes paths absolute, in a config that is not yet checked.

        Args:
            config: plain data, to be changed in place. For a saved run it has only `env`.
            locate: `locate(key, path)` makes the path at a dotted key absolute, from the config's
                folder, or from the working directory if that key was overridden.
        """

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        """Checks the task and loads its data, once in each launcher, for as long as it runs.

        Args:
            config: the checked config, with its sections and keys as attributes.

        Raises:
            InputError: the task is refused.
        """
        yield PreparedData()

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        """Returns the config with any defaults that depend on what the agent observes.

        Args:
            config: `config.with_defaults({"policy.core": "gru"})` sets the keys that it leaves out.
            observation_space: that of one environment.
        """
        return config

    def describe_training(self, config: Config) -> str | None:
        """Returns a line for the screen, if there is a choice that the user should know of.

        Args:
            config: the run's.
        """
        return None

    def wrap(
        self,
        env: VectorEnv,
        config: Config,
        policy: "Policy",
        seed: int,
        version: Callable[[], int],
    ) -> VectorEnv:
        """Wraps the batch that a worker or an actor trains in.

        Args:
            env: the batch.
            config: the run's.
            policy: the one that acts in it.
            seed: for the wrapper's own random numbers.
            version: gives the number of updates that the policy's weights have had.
        """
        return env

    def wrap_for_evaluation(self, env: VectorEnv, opponent: "Policy | None" = None) -> VectorEnv:
        """Wraps the batch in which a policy is scored, by the evaluator or by `evaluate`.

        Args:
            env: the batch.
            opponent: the policy to play against, if one was named.
        """
        if opponent:
            raise InputError("the environment has no place for an opponent")
        return env

    @contextlib.contextmanager
    def prepare_evaluation(
        self, run: SavedRun, env: EnvSettings, overridden: Collection[str]
    ) -> Iterator[tuple[EnvSettings, str | None]]:
        """Yields the environment that `evaluate` is to play, and words for what it plays on.

        Args:
            run: the saved run.
            env: its `env` section, with the user's changes.
            overridden: the dotted keys of those changes.
        """
        yield env, None

    def scorer(
        self, config: Config, env: EnvSettings, policy: "Policy", cleanup: contextlib.ExitStack
    ) -> Scorer:
        """Returns a function that scores the policy's current weights, always on the same task.

        Args:
            config: the run's.
            env: the `id` and `kwargs` of the environment to score in.
            policy: the evaluator's, whose weights are replaced before each call.
            cleanup: closed when the evaluator ends.

        Returns:
            `score(should_stop)`: higher is better, and None if it is cut short. By default, the
                mean return.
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
        """Returns the score of one evaluation.

        Args:
            episodes: those that it played.
        """
        return fmean(episode.score for episode in episodes)

    def finish(self, config: Config, result: RunResult) -> RunResult:
        """Does any last work in the chief's launcher, once training has ended and been saved.

        Args:
            config: the run's.
            result: that of training, to be returned with any changes.
        """
        return result
