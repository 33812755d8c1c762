"""Scoring a policy."""

import numpy as np
from gymnasium.vector import VectorEnv

from a3c.acting import ActionSelector
from a3c.networks.policy import Policy
from a3c.rollout import Episode
from a3c.runner import Runner


def play_episodes(
    policy: Policy, env: VectorEnv, count: int, *, seed: int, greedy: bool
) -> list[Episode]:
    """Each environment plays a fixed share. Taking the first to finish would favour short ones."""
    owed = np.bincount(np.arange(count) % env.num_envs, minlength=env.num_envs)
    runner = Runner(env, ActionSelector(policy, seed=seed, greedy=greedy), length=32, seed=seed)
    episodes = []
    while owed.any() and (rollout := runner.next_rollout(version=0)):
        for episode in rollout.episodes:
            if owed[episode.env_index]:
                owed[episode.env_index] -= 1
                episodes.append(episode)
    return episodes
