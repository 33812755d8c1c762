"""Measures the seconds until Stable-Baselines3's DQN or SAC scores a return, in its own process.

The settings are the RL Baselines3 Zoo's (hyperparams/dqn.yml and sac.yml).
"""

import argparse
import math
import time
from typing import Any

import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

_DQN = {"policy_kwargs": {"net_arch": [256, 256]}}
_SPARSE = _DQN | {
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_fraction": 0.12,
    "exploration_final_eps": 0.1,
}
_CARTPOLE = _DQN | {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_fraction": 0.16,
    "exploration_final_eps": 0.04,
}
ZOO: dict[str, tuple[Any, int, dict[str, Any]]] = {
    "CartPole-v1": (DQN, 50_000, _CARTPOLE),
    "Acrobot-v1": (DQN, 100_000, _SPARSE),
    "LunarLander-v3": (DQN, 100_000, _SPARSE),
    "Pendulum-v1": (SAC, 20_000, {"learning_rate": 1e-3}),
    "HalfCheetah-v5": (SAC, 100_000, {"learning_starts": 10_000}),  # a tenth of the Zoo's run
}


class StopAtScore(BaseCallback):
    """Plays greedy episodes at intervals, off the clock, and stops on target or out of time."""

    def __init__(
        self, env: Any, target: float, every_steps: int, episodes: int, max_secs: float
    ) -> None:
        super().__init__()
        self.max_secs = max_secs
        self.env, self.target, self.every_steps, self.episodes = env, target, every_steps, episodes
        self.seconds, self.score = 0.0, -math.inf

    def _on_training_start(self) -> None:
        self.resumed = time.perf_counter()

    def _on_step(self) -> bool:
        is_late = self.seconds + time.perf_counter() - self.resumed > self.max_secs
        if is_late or self.num_timesteps % self.every_steps == 0:
            self.seconds += time.perf_counter() - self.resumed
            self.env.seed(10**6)
            self.score = evaluate_policy(self.model, self.env, self.episodes)[0]
            self.resumed = time.perf_counter()
        return self.score < self.target and not is_late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("target", type=float)
    for name in ("every_steps", "episodes", "seed", "threads"):
        parser.add_argument(name, type=int)
    parser.add_argument("max_secs", type=float)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    algorithm, steps, settings = ZOO[arguments.env]
    model = algorithm("MlpPolicy", arguments.env, seed=arguments.seed, device="cpu", **settings)
    scored = make_vec_env(arguments.env, arguments.episodes)
    stop = StopAtScore(
        scored, arguments.target, arguments.every_steps, arguments.episodes, arguments.max_secs
    )
    model.learn(steps, callback=stop)
    print(stop.seconds, model.num_timesteps, stop.score)


if __name__ == "__main__":
    main()
