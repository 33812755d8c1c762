"""Trains Stable-Baselines3's PPO on Pong until a given time, in a process of its own.

The settings are the RL Baselines3 Zoo's (hyperparams/ppo.yml).
"""

import argparse
import json
import time
from statistics import fmean

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.commands import SCORED_EPISODES
from benchmarks.sb3_speed import pong_games


class StopAt(BaseCallback):
    """Records the learning curve, and stops training at a given time."""

    def __init__(self, deadline: float) -> None:
        super().__init__()
        self.deadline = deadline
        self.curve: list[tuple[float, float]] = []

    def _on_step(self) -> bool:
        if self.locals["dones"].any() and (games := self.model.ep_info_buffer):
            self.curve.append((time.time(), fmean(game["r"] for game in games)))
        return time.time() < self.deadline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("deadline", type=float, help="in seconds since the epoch")
    stop = StopAt(parser.parse_args().deadline)
    games = pong_games(8, "subprocess")
    model = PPO(
        "CnnPolicy",
        games,
        learning_rate=lambda left: 2.5e-4 * left,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        clip_range=lambda left: 0.1 * left,
        ent_coef=0.01,
        seed=0,
        device="cpu",
    )
    started = time.time()
    model.learn(10_000_000, callback=stop)
    ended, steps = time.time(), model.num_timesteps
    games.close()
    score, _ = evaluate_policy(model, pong_games(SCORED_EPISODES, "dummy", 1000), SCORED_EPISODES)
    figures = {"score": score, "steps": steps, "speed": steps / (ended - started), "ended": ended}
    print(json.dumps(figures | {"curve": stop.curve}))


if __name__ == "__main__":
    main()
