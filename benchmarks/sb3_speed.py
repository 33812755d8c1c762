"""Measures the speed of Stable-Baselines3's A2C on one workload, in a process of its own."""

import argparse
import time
from typing import Any

import ale_py
import gymnasium
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

gymnasium.register_envs(ale_py)

BACKENDS = {"dummy": DummyVecEnv, "subprocess": SubprocVecEnv}


class StopAfter(BaseCallback):
    """Times whole rollouts with their updates, from the end of the first."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds
        self.marks: list[tuple[float, int]] = []

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps:
            self.marks.append((time.perf_counter(), self.model.num_timesteps))

    def _on_step(self) -> bool:
        return len(self.marks) < 2 or self.marks[-1][0] - self.marks[0][0] < self.seconds

    def steps_per_second(self) -> float:
        (started, first_step), (ended, last_step) = self.marks[0], self.marks[-1]
        return (last_step - first_step) / (ended - started)


def vector_options(backend: str) -> dict[str, Any]:
    return {
        "vec_env_cls": BACKENDS[backend],
        "vec_env_kwargs": {"start_method": "fork"} if backend == "subprocess" else None,
    }


def pong_games(count: int, backend: str, seed: int = 0) -> VecEnv:
    raw_frames = {"frameskip": 1, "repeat_action_probability": 0.0}  # its wrapper skips frames
    options = vector_options(backend)
    games = make_atari_env("ALE/Pong-v5", count, seed, env_kwargs=raw_frames, **options)
    return VecFrameStack(games, 4)


def build(workload: str, backend: str) -> A2C:
    if workload == "pong":
        return A2C("CnnPolicy", pong_games(16, backend), n_steps=5, device="cpu")
    # MlpPolicy is 64x64 for the policy and for the value, as ours is.
    carts = make_vec_env("CartPole-v1", 64, seed=0, **vector_options(backend))
    return A2C("MlpPolicy", carts, n_steps=20, device="cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["cartpole", "pong"])
    parser.add_argument("backend", choices=BACKENDS)
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    timer = StopAfter(arguments.seconds)
    model = build(arguments.workload, arguments.backend)
    model.learn(10**9, callback=timer)
    model.get_env().close()
    print(timer.steps_per_second())


if __name__ == "__main__":
    main()
