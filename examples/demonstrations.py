"""SAC from 20 demonstrations, with the minari extra:  python examples/demonstrations.py"""

import os
from pathlib import Path

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import launcher

TASK = "MountainCarContinuous-v0"


def record(folder: Path, episodes: int = 20) -> Path:
    """Stores episodes in which the car pushes the way that it rolls, and returns their path."""
    env, buffers = gymnasium.make(TASK), []
    for seed in range(episodes):
        seen, steps, is_over = [env.reset(seed=seed)[0]], [], False
        while not is_over:
            action = np.array([0.7 if seen[-1][1] > 0 else -0.7], np.float32)
            observation, reward, terminated, truncated, _ = env.step(action)
            seen.append(observation)
            steps.append((action, reward, terminated, truncated))
            is_over = terminated or truncated
        columns = zip(*steps, strict=True)
        names = "actions", "rewards", "terminations", "truncations"
        buffers.append(EpisodeBuffer(observations=seen, **dict(zip(names, map(list, columns)))))  # noqa: B905
    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    minari.create_dataset_from_buffers("rocking-v0", buffers, env=env)
    return folder / "rocking-v0"


if __name__ == "__main__":
    path = Path("runs/datasets/rocking-v0")
    if not path.exists():
        record(path.parent.absolute())
    result = launcher.train(TASK, overrides={"trainer.demonstrations": path})
    print(launcher.evaluate(result.run_dir))
