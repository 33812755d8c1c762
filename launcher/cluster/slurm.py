"""Makes a cluster from Slurm's variables, since TensorFlow's own resolver expects GPUs."""

import itertools
import os
import re
import warnings

from a3c.errors import InputError
from launcher.config.schema import ClusterSettings
from launcher.protocol.tasks import Spec

_FIRST_PORT, _PORTS_FOR_A_JOB, _JOBS = 20_000, 200, 60  # below the ephemeral ports


def spec_and_tasks(cluster: ClusterSettings) -> tuple[Spec, list[str]] | None:
    """Returns the spec and this launcher's tasks, or None if Slurm does not apply.

    The servers and then the workers are assigned in turn to the launchers that `srun` ran.
    """
    variables = os.environ
    launchers = variables.get("SLURM_STEP_NUM_TASKS") or variables.get("SLURM_NTASKS", "1")
    if "SLURM_PROCID" not in variables or launchers == "1" or cluster.spec or not cluster.num_ps:
        return None
    if not cluster.trusted_interface:
        message = "Without cluster.trusted_interface, each of Slurm's tasks is a run of its own"
        warnings.warn(message, stacklevel=1)
        return None
    try:
        nodes = expand(variables.get("SLURM_STEP_NODELIST") or variables["SLURM_JOB_NODELIST"])
        counts = variables.get("SLURM_STEP_TASKS_PER_NODE") or variables.get("SLURM_TASKS_PER_NODE")
        counts = counts or f"{int(launchers) // len(nodes)}(x{len(nodes)})"
        hosts = _host_of_each_rank(nodes, counts)
        rank = range(len(hosts))[int(variables["SLURM_PROCID"])]
        port = _FIRST_PORT + _PORTS_FOR_A_JOB * (int(variables.get("SLURM_JOB_ID", 0)) % _JOBS)
    except (ValueError, LookupError) as error:
        raise InputError(f"cannot make a cluster of Slurm's variables: {error!r}") from None

    sizes = {"ps": cluster.num_ps, "worker": cluster.num_workers}
    tasks = [(job, index) for job, size in sizes.items() for index in range(size)]
    if len(hosts) > len(tasks):
        raise InputError(f"Slurm ran {len(hosts)} launchers for {len(tasks)} tasks: add workers")
    spec: Spec = {job: [] for job in sizes}
    for number, (job, _) in enumerate(tasks):
        spec[job].append(f"{hosts[number % len(hosts)]}:{port + number}")
    return spec, [f"{job} {index}" for job, index in tasks[rank :: len(hosts)]]


def expand(node_list: str) -> list[str]:
    """Expands a node list: `a[01-02,5],b` gives a01, a02, a5 and b."""
    nodes = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", node_list):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        nodes += ["".join(choice) for choice in itertools.product(*choices)]
    return nodes


def _numbers(ranges: str) -> list[str]:
    ends = [span.split("-") for span in ranges.split(",")]
    return [str(n).zfill(len(e[0])) for e in ends for n in range(int(e[0]), int(e[-1]) + 1)]


def _host_of_each_rank(nodes: list[str], tasks_per_node: str) -> list[str]:
    """Lists each rank's node. `2(x3),1` means two on each of three nodes, and then one."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks_per_node)
    counts = [int(count) for count, times in groups for _ in range(int(times or 1))]
    return [node for node, count in zip(nodes, counts, strict=True) for _ in range(count)]
