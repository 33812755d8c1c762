"""Defines the domain of games, in which one policy plays every agent."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv

from a3c.acting import infos
from a3c.actions import ActionLayout
from a3c.config.settings import SelfPlaySettings
from a3c.errors import InputError, describe
from a3c.storage.saved_run import SavedRun
from envs.randomness import private_globals
from envs.vector.games import state_space_of
from launcher.config.schema import Config, EnvSettings
from launcher.domains import environments
from launcher.domains.base import PreparedData
from launcher.domains.gymnasium import GymnasiumDomain
from launcher.runs.warm_start import WarmStart

_LEAST_STEPS, _MOST_STEPS = 2000, 20_000  # of random play, which goes on until a reward varies
_LEAST_GAMES = 20  # for their returns to say anything
_ALIKE, _OPPOSED = 0.5, -0.9  # correlations. MPE's teams have 0.6, and the prisoner's dilemma -0.69


class GameDomain(GymnasiumDomain):
    """Trains a team together, and rivals against the policy and its past versions."""

    name = "game"
    has_agents = True

    @contextlib.contextmanager
    def prepare(self, config: Config) -> Iterator[PreparedData]:
        env = with_agents(config.env, if_unclear="competitive" if config.self_play else None)
        if config.self_play and env.agents == "cooperative":
            raise InputError(
                f"self_play would be ignored: the agents of {env.name} gain together. Remove that "
                "section, or set env.agents: competitive"
            )
        with environments.probe(env.with_values({"observes_state": False})) as batch:
            [game] = batch.unwrapped.games  # type: ignore[attr-defined]
            seats, has_state = batch.num_envs, state_space_of(game)
        whole_games = -(-config.cluster.num_envs // seats) * seats
        config = config.with_values({"env": env, "cluster.num_envs": whole_games})
        policy = config.policy
        can_use_state = config.trainer.is_plain_actor_critic and not policy.share_encoder
        is_free = not (config.run.initial_ckpt_dir)
        if has_state and can_use_state and is_free and policy.encoder in ("auto", "flat"):
            config = config.with_defaults({"policy.network": "central_critic"})
        if start := WarmStart.find_if_here(config.run):
            is_central = start.network == "central_critic"
            config = config.with_defaults({"policy.network": start.network} if is_central else {})
        is_central = config.policy.network == "central_critic"
        if env.agents == "competitive":  # a score against a random player does not rank weights
            config = config.with_defaults({"evaluation": None})
        yield PreparedData(config=config.with_values({"env.observes_state": is_central}))

    def choose_defaults(self, config: Config, observation_space: Space) -> Config:
        is_team = config.env.agents == "cooperative"
        return super().choose_defaults(config, observation_space) if is_team else config

    def describe_training(self, config: Config) -> str:
        line = "The agents compete (env.agents): one policy learns by playing against itself"
        if config.env.agents == "cooperative":
            line = "The agents cooperate (env.agents): one policy learns from their mean reward"
        return line + ", with a critic that sees state()" * config.env.observes_state

    def wrap(
        self, env: VectorEnv, config: Config, policy: Any, seed: int, version: Callable[[], int]
    ) -> VectorEnv:
        from a3c.acting.self_play import PastVersions  # the launcher must not load TensorFlow

        settings = config.self_play or SelfPlaySettings()
        if config.env.agents == "cooperative" or not settings.past_share:
            return env
        return PastVersions(env, policy, settings, config.trainer.compile, seed, version)

    @contextlib.contextmanager
    def prepare_evaluation(
        self, run: SavedRun, env: EnvSettings, overridden: Collection[str]
    ) -> Iterator[tuple[EnvSettings, str | None]]:
        yield with_agents(env.with_values({"observes_state": False})), None

    def wrap_for_evaluation(self, env: VectorEnv, opponent: Any = None) -> VectorEnv:
        from a3c.acting.self_play import against

        if env.metadata["team_size"] == env.metadata["seats"]:
            return super().wrap_for_evaluation(env, opponent)
        return against(env, opponent)


def with_agents(env: EnvSettings, if_unclear: str | None = None) -> EnvSettings:
    """Fills in `env.agents`, by whether the players' rewards rise and fall together."""
    if env.agents:
        return env
    with private_globals(0), environments.probe(env) as game:
        environments.usable_spaces(env.name, game)
        if game.num_envs == 1:
            return env.with_values({"agents": "cooperative"})
        try:
            of_steps, of_games = _correlations_in_random_play(game)
        except Exception as error:
            raise InputError(f"{env.name} fails in random play: {describe(error)}") from error
    # A shared cost of time makes rivals' returns alike, and a prize for the winner alone leaves
    # their steps unrelated. So neither correlation is enough by itself.
    agents = if_unclear
    if (of_games if math.isnan(of_steps) else of_steps) >= _ALIKE:
        agents = if_unclear if of_games < 0 else "cooperative"
    elif of_steps <= _OPPOSED or of_games <= _OPPOSED:
        agents = "competitive"
    if not agents:
        raise InputError(
            f"the rewards of {env.name} in random play do not show whether its agents are a team "
            "or rivals. Set env.agents to cooperative or competitive"
        )
    return env.with_values({"agents": agents})


def _correlations_in_random_play(game: VectorEnv) -> tuple[float, float]:
    """Returns the correlation of the agents' rewards, and that of their returns."""
    layout, rng = ActionLayout(game.single_action_space), np.random.default_rng(0)
    rewards: list[np.ndarray] = []
    returns: list[np.ndarray] = []
    endings: list[np.ndarray] = []
    _, info = game.reset(seed=0)
    while len(rewards) < _MOST_STEPS:
        for _ in range(_LEAST_STEPS):
            masks = infos.read_masks(info, layout, np.ones(game.num_envs, bool))
            _, earned, _, _, info = game.step(layout.random_actions(masks, rng))
            rewards.append(earned)
            if "episode" in info:
                returns.append(info["episode"]["r"])
                endings.append(earned)
        if np.any(rewards) and not np.sum(rewards, axis=1).any():
            return -1.0, -1.0  # even if one side always wins
        if np.ptp(rewards, axis=0).any() or (returns and np.ptp(returns, axis=0).any()):
            break
    are_enough = len(returns) >= _LEAST_GAMES
    if are_enough and _are_won_or_drawn(endings):
        return -1.0, -1.0
    return _correlation(rewards), _correlation(returns) if are_enough else math.nan


def _are_won_or_drawn(endings: list[np.ndarray]) -> bool:
    """Says whether games' last rewards are those of a win, a loss or a draw, such as 1 and 0."""
    kinds = {frozenset(pair) for pair in endings}
    return sorted(map(len, kinds)) in ([2], [1, 2]) and _correlation(endings) < -0.5


def _correlation(rows: list[np.ndarray]) -> float:
    """Returns the mean over pairs of agents, or NaN unless two vary. Zero sums give about -1."""
    varied = np.transpose(rows)[np.ptp(rows, axis=0) > 0]
    if len(varied) < 2:
        return math.nan
    mean = np.corrcoef(varied)[np.triu_indices(len(varied), 1)].mean()
    return mean if mean > 0 else mean * (len(varied) - 1)
