"""Plays whole episodes, to score a policy."""

import numpy as np
from gymnasium.vector import VectorEnv

from a3c.acting.runner import Runner
from a3c.acting.selector import ActionSelector
from a3c.rollout import Episode, RolloutContext


def play_episodes(
    selector: ActionSelector, env: VectorEnv, count: int, context: RolloutContext
) -> list[Episode]:
    """Returns `count` episodes, or fewer if it is told to stop.

    Each environment plays a fixed share, since taking the first to finish would favour short ones.
    """
    seats = env.metadata.get("seats", 1)  # of a game, which has one episode to score
    if seats == 2:  # each of two rivals always plays, and so has a share of its own
        seats = env.metadata["team_size"]
    width = env.num_envs // seats
    remaining = np.bincount(np.arange(count) % width, minlength=width)
    selector.reseed(context.seed)
    runner = Runner(env, selector, length=32, context=context)
    episodes = []
    while remaining.any() and (rollout := runner.next_rollout(version=0)):
        for episode in rollout.episodes:
            if remaining[episode.env_index // seats]:
                remaining[episode.env_index // seats] -= 1
                episodes.append(episode)
    return episodes


def warm_up(selector: ActionSelector, env: VectorEnv, context: RolloutContext) -> None:
    """Plays unscored steps, from which wrappers can estimate their statistics."""
    runner = Runner(env, selector, length=32, context=context)
    for _ in range(32):
        runner.next_rollout(version=0)
