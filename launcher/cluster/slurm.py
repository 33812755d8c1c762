"""Makes a cluster from Slurm's variables, since TensorFlow's own resolver expects GPUs."""

import itertools
import os
import re
import warnings

from a3c.errors import InputError
from launcher.config.schema import ClusterSettings
from launcher.protocol.machine import allowed_cores
from launcher.protocol.tasks import Spec

_FIRST_PORT, _PORTS_FOR_A_JOB, _JOBS = 20_000, 200, 60  # below the ephemeral ports
_STEP_VARIABLES = {"SLURM_STEP_ID", "SLURM_STEPID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"}


def spec_and_tasks(cluster: ClusterSettings) -> tuple[Spec, list[str]] | None:
    """Returns the spec and this launcher's tasks, or None if Slurm does not apply.

    The servers and then the workers are assigned in turn to the launchers that `srun` ran.
    """
    variables = os.environ
    launchers = variables.get("SLURM_STEP_NUM_TASKS") or variables.get("SLURM_NTASKS", "1")
    if "SLURM_PROCID" not in variables or launchers == "1" or cluster.spec or not cluster.num_ps:
        return None
    if "SLURM_JOB_ID" in variables and not variables.keys() & _STEP_VARIABLES:
        _check_batch_script(cluster)
        return None
    if not cluster.trusted_interface:
        message = "Without cluster.trusted_interface, each of Slurm's tasks is a run of its own"
        warnings.warn(message, stacklevel=1)
        return None
    try:
        nodes = expand(variables.get("SLURM_STEP_NODELIST") or variables["SLURM_JOB_NODELIST"])
        counts = variables.get("SLURM_STEP_TASKS_PER_NODE") or variables.get("SLURM_TASKS_PER_NODE")
        sizes = _launchers_on_each(counts or f"{int(launchers) // len(nodes)}(x{len(nodes)})")
        hosts = [node for node, size in zip(nodes, sizes, strict=True) for _ in range(size)]
        place = range(len(hosts))[_own_place(sizes)]
        port = _FIRST_PORT + _PORTS_FOR_A_JOB * (int(variables.get("SLURM_JOB_ID", 0)) % _JOBS)
    except (ValueError, LookupError) as error:
        raise InputError(f"cannot make a cluster of Slurm's variables: {error!r}") from None

    jobs = {"ps": cluster.num_ps, "worker": cluster.num_workers}
    tasks = [(job, index) for job, size in jobs.items() for index in range(size)]
    if len(hosts) > len(tasks):
        raise InputError(f"Slurm ran {len(hosts)} launchers for {len(tasks)} tasks: add workers")
    spec: Spec = {job: [] for job in jobs}
    for number, (job, _) in enumerate(tasks):
        spec[job].append(f"{hosts[number % len(hosts)]}:{port + number}")
    return spec, [f"{job} {index}" for job, index in tasks[place :: len(hosts)]]


def has_own_cores() -> bool:
    """Returns whether Slurm has bound this launcher to cores that the node's others do not use."""
    cores = len(allowed_cores())
    on_node, for_task = (os.environ.get(f"SLURM_CPUS_{key}", "") for key in ("ON_NODE", "PER_TASK"))
    if on_node.isdecimal():
        return 0 < cores < int(on_node)
    return for_task.isdecimal() and 0 < cores <= int(for_task)


def _check_batch_script(cluster: ClusterSettings) -> None:
    """Objects to a lone launcher in a job of several nodes. Slurm gives it a rank all the same."""
    nodes = expand(os.environ.get("SLURM_JOB_NODELIST", ""))
    if len(nodes) > 1:
        message = (
            f"this Slurm job has {len(nodes)} nodes, but only `srun` starts a launcher on each"
        )
        if cluster.trusted_interface:
            raise InputError(f"{message}. Put srun before the command")
        warnings.warn(f"The run uses one node: {message}", stacklevel=1)


def _own_place(launchers_on_each: list[int]) -> int:
    """Returns this launcher's place when all are listed node by node.

    That is its rank only under the block distribution, and not under `srun -m cyclic`.
    """
    variables = os.environ
    if "SLURM_NODEID" in variables and "SLURM_LOCALID" in variables:
        earlier_nodes = launchers_on_each[: int(variables["SLURM_NODEID"])]
        return sum(earlier_nodes) + int(variables["SLURM_LOCALID"])
    return int(variables["SLURM_PROCID"])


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


def _launchers_on_each(tasks_per_node: str) -> list[int]:
    """Expands a count for each node. `2(x3),1` means two on each of three nodes, and then one."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks_per_node)
    return [int(count) for count, times in groups for _ in range(int(times or 1))]
