"""Describes and compares what every host of a run must agree on."""

import json
from collections.abc import Mapping
from typing import Any

from a3c.storage import python_objects
from launcher.cluster.remote.wire import PROTOCOL
from launcher.cluster.topology import Topology
from launcher.config.comparison import describe_changes
from launcher.config.schema import Config
from launcher.runs.directory import versions

_MAY_DIFFER = (
    *(f"run.{key}" for key in ("log_dir", "log_level", "mirror", "initial_ckpt_dir")),
    *(f"cluster.{key}" for key in ("gpus", "pin_cores", "trusted_interface")),
    "actors.keys",
    "evaluation.files",
    "test.files",
    "versions.python",
)


def describe_setup(config: Config, model: Mapping[str, Any], topology: Topology) -> dict[str, Any]:
    """Returns this host's config, model, versions and addresses, as plain data."""
    setup = {**model, **python_objects.to_plain(config.as_data(), {})}
    setup["versions"] = versions() | {"protocol": PROTOCOL}
    setup["addresses"] = {task.name: task.address for task in topology.tasks}
    return json.loads(json.dumps(setup, default=str))  # with the types that it has after sending


def differences(chiefs: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """Returns a line for each setting in which another host differs from the chief's."""
    wording = "is {} on the chief's host, and {} on this one"
    return describe_changes(chiefs, theirs, ignored=_MAY_DIFFER, wording=wording)
