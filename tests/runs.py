"""Starting small runs, and reading what they leave."""

import json
import shutil
from pathlib import Path

import tensorflow as tf

from a3c.storage.checkpoints import latest_checkpoint
from launcher import Launcher

ROOT = Path(__file__).parents[1]


def stored_run(name="format-1", to="stored"):
    """Copies a run that an earlier release wrote, since opening it would change it."""
    return Path(shutil.copytree(ROOT / "tests/fixtures" / name, to)).absolute()


def local_config(env="tests.tiny_envs:Counter", **sections):
    config = {
        "env": env if isinstance(env, dict) else {"id": env},
        # Normalisation takes untrained steps at first, which would upset the tests' counts.
        "policy": {"hidden_sizes": [16], "normalize_observations": False},
        "trainer": {"rollout_length": 5, "compile": "graph"},
        "cluster": {"num_ps": 0, "num_envs": 4},
        "run": {"log_dir": "run", "max_env_steps": 200},
    }
    config["env"] = config["env"] | {"kwargs": sections.pop("kwargs", {})}
    sections.setdefault("evaluation", None)
    return sections | {name: section | sections.get(name, {}) for name, section in config.items()}


def train(env="tests.tiny_envs:Counter", **sections):
    return Launcher(local_config(env, **sections)).run()


def saved_variables(run_dir):
    reader = tf.train.load_checkpoint(str(latest_checkpoint(Path(run_dir) / "checkpoints")))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def metrics_rows(run_dir):
    return [json.loads(line) for line in (Path(run_dir) / "metrics.jsonl").read_text().splitlines()]


def summary(run_dir):
    return json.loads((Path(run_dir) / "summary.json").read_text())
