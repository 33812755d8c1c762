"""Lists the tasks of a cluster, and gives each its share of its machine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from a3c.parameters.links import ServerAddress
from launcher.config.schema import Address, Config
from launcher.protocol.machine import allowed_cores, usable_cores

CHIEF = "worker 0"
Spec = dict[str, list[str]]  # each job's addresses


@dataclass(frozen=True)
class Task:
    """Describes one process of a cluster."""

    job: str  # "ps", "worker", "evaluator" or "actor"
    index: int
    address: str | None  # its entry in the cluster's spec, if it has one
    threads: int
    gpu: int | None = None
    cores: tuple[int, ...] = ()  # to be pinned to, if any

    @property
    def name(self) -> str:
        """Returns the job and the index, such as `worker 0`."""
        return f"{self.job} {self.index}"


@dataclass(frozen=True)
class Network:
    """Tells a task where the parameter servers are."""

    servers: list[ServerAddress]
    listening: list[ServerAddress]  # where the task is to listen, if it is one of them


def plan_tasks(config: Config, spec: Spec, sharing: Collection[str] = ()) -> list[Task]:
    """Returns all the tasks of a run. With an empty `spec`, they are all on this machine.

    Threads and cores are shares of this process's cores, so they are right only for the tasks that
    it starts. All of a machine's tasks share those cores, unless `sharing` names the ones that do.
    """
    cluster, num_actors = config.cluster, config.actors.count if config.actors else 0
    actors = [Task("actor", index, None, _threads(num_actors + 1)) for index in range(num_actors)]
    gpus: list[int | None] = [*cluster.gpus] or [None]
    if not (spec or cluster.num_ps):
        return [Task("worker", 0, None, _threads(num_actors + 1), gpus[0]), *actors]

    servers: Sequence[str | None] = spec.get("ps") or [None] * cluster.num_ps
    workers: Sequence[str | None] = spec.get("worker") or [None] * cluster.num_workers

    def group_of(name: str, address: str | None) -> str:
        return "this launcher" if name in sharing else _machine(address)

    groups = [group_of(f"worker {index}", address) for index, address in enumerate(workers)]
    machines = list(map(_machine, workers))
    tasks = [Task("ps", index, address, 1) for index, address in enumerate(servers)]
    for index, (address, group) in enumerate(zip(workers, groups, strict=True)):
        place, count = groups[:index].count(group), groups.count(group)
        cores = _own_cores(place, count) if cluster.pin_cores and not actors else ()
        threads = _threads(count + num_actors if group == groups[0] else count)
        gpu = gpus[machines[:index].count(machines[index]) % len(gpus)]
        tasks.append(Task("worker", index, address, threads, gpu, cores))
    evaluators = [Task("evaluator", 0, None, 1)] if config.evaluation else []
    return tasks + evaluators + actors


def _machine(address: str | None) -> str:
    return Address.parse(address).machine if address else "localhost"


def _threads(workers_on_host: int) -> int:
    return max(1, usable_cores() // max(1, workers_on_host))


def _own_cores(place: int, workers_on_host: int) -> tuple[int, ...]:
    """Returns the cores to pin a worker to, or none.

    A worker's threads take turns, and waking one on another core costs more than its work.
    """
    cores = allowed_cores()
    share, spare = divmod(len(cores), workers_on_host)
    wastes_cores = spare > len(cores) // 4
    return () if wastes_cores else tuple(cores[place * share : (place + 1) * share])
