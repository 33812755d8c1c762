"""Measures the seconds until Stable-Baselines3 reaches a return, in a process of its own.

The settings are the RL Baselines3 Zoo's (hyperparams/a2c.yml and ppo.yml).
"""

import argparse
import math
import time
from statistics import fmean
from typing import Any, NamedTuple

import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


class Recipe(NamedTuple):
    """Holds Stable-Baselines3's settings for one algorithm on one task."""

    num_envs: int
    steps: int
    settings: dict[str, Any]
    normalizes: bool = False


ZOO = {
    ("a2c", "CartPole-v1"): Recipe(8, 500_000, {}),
    ("ppo", "CartPole-v1"): Recipe(
        8,
        100_000,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    ),
    ("ppo", "Acrobot-v1"): Recipe(
        16, 1_000_000, {"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94}, normalizes=True
    ),
    ("ppo", "LunarLander-v3"): Recipe(
        16,
        1_000_000,
        {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
    ),
    ("ppo", "Pendulum-v1"): Recipe(
        4,
        100_000,
        {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}
        | {"use_sde": True, "sde_sample_freq": 4},
    ),
}


class StopAtReturn(BaseCallback):
    """Stops by the same rule as our runs: the mean of the last 100 training episodes."""

    def __init__(self, target: float) -> None:
        super().__init__()
        self.target, self.score = target, -math.inf

    def _on_training_start(self) -> None:
        self.started = time.perf_counter()

    def _on_step(self) -> bool:
        if self.locals["dones"].any() and (episodes := self.model.ep_info_buffer):
            self.score = fmean(episode["r"] for episode in episodes)
        return self.score < self.target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithm", choices=["a2c", "ppo"])
    parser.add_argument("env")
    parser.add_argument("target", type=float)
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    recipe = ZOO[arguments.algorithm, arguments.env]
    env: Any = make_vec_env(arguments.env, recipe.num_envs, seed=arguments.seed)
    if recipe.normalizes:
        env = VecNormalize(env)
    algorithm = A2C if arguments.algorithm == "a2c" else PPO
    model = algorithm("MlpPolicy", env, seed=arguments.seed, device="cpu", **recipe.settings)
    stop = StopAtReturn(arguments.target)
    model.learn(recipe.steps, callback=stop)
    print(time.perf_counter() - stop.started, model.num_timesteps, stop.score)


if __name__ == "__main__":
    main()
