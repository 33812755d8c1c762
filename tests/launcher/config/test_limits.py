from types import SimpleNamespace

import psutil
import pytest

from launcher import InputError, Launcher, evaluate
from launcher.loading.config import load_config
from tests.launcher.protocol.test_machine import machine  # noqa: F401


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cluster.num_envs", 1e8),
        ("cluster.num_workers", 1e5),
        ("cluster.num_ps", 1e5),
        ("cluster.stall_secs", 1e300),
        ("actors.count", 1e6),
        ("trainer.rollout_length", 1e12),
        ("policy.hidden_sizes", [8] * 10_000),
        ("policy.core_size", 1e9),
        ("evaluation.episodes", 1e12),
        ("test.episodes", 1e12),
        ("walk_forward.folds", 1e12),
        ("sweep.trials", 1e12),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_size_past_its_limit_is_refused_by_name(key, value):
    with pytest.raises(InputError, match=rf"{key}: the limit is [\d,]+"):
        load_config({"env": {"id": "TSP-v0"}}, {key: value})


def test_sizes_that_cannot_fit_in_memory_together_are_refused():
    sizes = {"cluster.num_envs": 100_000, "trainer.rollout_length": 1e6, "run.log_dir": "run"}
    with pytest.raises(InputError, match=r"GB of memory.*trainer\.rollout_length"):
        Launcher({"env": {"id": "CartPole-v1"}}, overrides=sizes).run()


def test_a_memory_limit_on_a_parent_cgroup_counts(machine, monkeypatch):  # noqa: F811
    machine({"v2/job/step/memory.max": "max", "v2/job/memory.max": 500_000_000})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**12))
    sizes = {"cluster.num_envs": 1000, "trainer.rollout_length": 10_000}
    with pytest.raises(InputError, match=r"needs over 0\.8 GB of memory, and may use 0\.5 here"):
        Launcher({"env": {"id": "CartPole-v1"}}, overrides=sizes).run()


def test_the_episodes_of_an_evaluation_have_a_limit():
    with pytest.raises(InputError, match="episodes: the limit is 1,000,000"):
        evaluate("run", episodes=10**12)


def test_a_replay_buffer_that_cannot_fit_is_refused():
    trainer = {"algorithm": "dqn", "replay_steps": 10**9}
    config = {"env": {"id": "ALE/Pong-v5"}, "trainer": trainer, "run": {"max_env_steps": 10**10}}
    with pytest.raises(InputError, match=r"Most is for replay \(trainer.replay_steps\)"):
        Launcher(config).run()
