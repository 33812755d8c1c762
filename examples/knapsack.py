"""A planning problem of your own, in one file:  python examples/knapsack.py"""

import numpy as np

from launcher import Launcher

WEIGHT, WORTH, TAKEN = range(3)


class Knapsack:
    """Take items until none fits, for the most worth. A state has a row for each item."""

    def __init__(self, items: int = 15) -> None:
        self.items, self.capacity = items, max(1, items / 4)

    def generate(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(0.01, 1, (count, self.items, 3)) * [1, 1, 0]

    def step(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        following = states.copy()
        following[np.arange(len(states)), actions, TAKEN] = 1
        return following

    def objective(self, states: np.ndarray) -> np.ndarray:
        return -(states[..., WORTH] * states[..., TAKEN]).sum(axis=1)  # it is minimised

    def observe(self, states: np.ndarray) -> dict[str, np.ndarray]:
        weight, worth, taken = np.moveaxis(states, -1, 0)
        room = self.capacity - (weight * taken).sum(axis=1, keepdims=True)
        return {
            "legal": (taken == 0) & (weight <= room),
            "items": np.stack([weight, worth, np.tanh(np.log(worth / weight))], axis=-1),
            "context": room / self.capacity,
            "estimate": self.objective(states)[:, np.newaxis],
        }

    def solution(self, state: np.ndarray) -> list[int]:
        return np.flatnonzero(state[:, TAKEN]).tolist()


if __name__ == "__main__":
    config = {
        "env": {"id": Knapsack},
        "trainer": {"algorithm": "gaz"},
        "cluster": {"num_ps": 0, "num_envs": 64},
        "run": {"log_dir": "runs/knapsack", "max_games": 1000},
        "test": {"simulations": 16},
    }
    Launcher(config).run()
