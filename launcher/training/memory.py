"""Refuses a run whose sizes are each within their limits, but together cannot fit in memory."""

from collections.abc import Sequence

from gymnasium import Space

from a3c import spaces
from a3c.errors import InputError
from launcher.config.schema import Config
from launcher.protocol.machine import usable_memory
from launcher.protocol.tasks import Task

# Both are below the truth, so that no run is refused that could have fitted.
_PROCESS_BYTES = 20e6
_STEP_BYTES = 20  # besides the observation
_DEEPEST_STACK = 16


def check_memory(config: Config, tasks: Sequence[Task], observation_space: Space) -> None:
    """Compares the least that this machine's `tasks` need with the memory that they may use."""
    trainer, cluster = config.trainer, config.cluster
    players = sum(task.job == ("actor" if config.actors else "worker") for task in tasks)
    observation = spaces.flatten(spaces.zeros(observation_space))
    step_bytes = players * cluster.num_envs * (_STEP_BYTES + sum(x.nbytes for x in observation))
    needs = {
        f"{len(tasks):,} processes (cluster.num_workers, actors.count)": len(tasks)
        * _PROCESS_BYTES,
        "rollouts (trainer.rollout_length, cluster.num_envs)": trainer.rollout_length * step_bytes,
    }
    if config.env.vectorization == "subprocess":
        count = players * cluster.num_envs
        needs[f"{count:,} environments' processes (cluster.num_envs)"] = count * _PROCESS_BYTES
    # A short run never fills its buffer, and untouched pages take no memory.
    steps = (config.run.max_env_steps or 0) // cluster.num_workers
    replayed = min(trainer.replay_capacity(cluster.num_envs), steps)
    # A stack of frames may need room for only one of them.
    frame_bytes = sum(
        x[0].nbytes if x.ndim > 1 and len(x) <= _DEEPEST_STACK else x.nbytes for x in observation
    )
    learners = sum(task.job == "worker" for task in tasks)
    needs["replay (trainer.replay_steps)"] = learners * replayed * (_STEP_BYTES + frame_bytes)
    if (needed := sum(needs.values())) > (available := usable_memory()):
        raise InputError(
            f"the run needs over {needed / 1e9:,.1f} GB of memory, and may use "
            f"{available / 1e9:,.1f} here. Most is for {max(needs, key=needs.__getitem__)}"
        )
