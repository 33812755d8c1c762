"""Works out which tasks a cluster has, and which of them this launcher starts."""

import json
import os
import socket
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pydantic

from a3c.errors import InputError
from launcher.cluster import slurm
from launcher.config.errors import explain
from launcher.config.schema import Address, ClusterSpec, Config
from launcher.protocol import ports
from launcher.protocol.tasks import CHIEF, Spec, Task, plan_tasks

_DNS_SECS, _DNS_POLL_SECS = 60.0, 0.5  # Kubernetes's DNS caches an answer for 30 s by default


@dataclass(frozen=True)
class Topology:
    """Holds a cluster's tasks and addresses, as this launcher sees them."""

    spec: Spec  # as this host should dial it. Empty in local mode
    tasks: list[Task]
    own: list[Task]
    interface: str = ports.LOOPBACK
    hub: Address | None = None  # where the chief's launcher listens, if there are others

    @property
    def has_chief(self) -> bool:
        """Returns whether this launcher starts the chief."""
        return any(task.name == CHIEF for task in self.own)

    def counted_into(self, config: Config) -> Config:
        """Returns the config with the spec's numbers of servers and workers."""
        cluster = config.cluster.with_counts_of(self.spec) if self.spec else config.cluster
        return config.model_copy(update={"cluster": cluster})


def plan_cluster(config: Config, job: str | None = None, index: int | None = None) -> Topology:
    """Returns the topology of a run.

    This launcher's tasks are chosen by `job` and `index`, TF_CONFIG, Slurm, or else as those at
    this machine's addresses.
    """
    cluster = config.cluster
    spec, chosen = _from_tf_config() or slurm.spec_and_tasks(cluster) or ({}, None)
    if cluster.spec:
        if spec and spec != cluster.spec.as_data():
            raise InputError("cluster.spec differs from the cluster in TF_CONFIG: give only one")
        spec = cluster.spec.as_data()
    if job is not None or index is not None:
        if job not in spec:
            raise InputError("--job must be ps or worker, and needs a cluster.spec to choose from")
        chosen = [f"{job} {i}" for i in (range(len(spec[job])) if index is None else [index])]
    if not spec and cluster.num_ps:
        free = [f"127.0.0.1:{p}" for p in ports.free_ports(cluster.num_ps + cluster.num_workers)]
        spec = {"ps": free[: cluster.num_ps], "worker": free[cluster.num_ps :]}

    tasks = plan_tasks(config, spec, sharing=chosen if chosen and slurm.has_own_cores() else ())
    addresses = {task.name: Address.parse(task.address) for task in tasks if task.address}
    interface = _interface(cluster.trusted_interface, addresses.values())
    if chosen is None:
        chosen = _find_own_tasks(addresses, min(cluster.host_secs, _DNS_SECS)) if spec else []
    if unknown := [name for name in chosen if name not in addresses]:
        raise InputError(f"the cluster has no task {unknown[0]}: it has {', '.join(addresses)}")
    with_chief = CHIEF in chosen or not spec
    own = [task for task in tasks if task.name in chosen or (with_chief and not task.address)]

    hub = None
    if len(own) < len(tasks):
        port = cluster.hub_port or max(address.port for address in addresses.values()) + 1
        hub = Address(addresses[CHIEF].host, port)
    if interface != ports.LOOPBACK:
        for name in chosen:
            ports.check_on_interface(addresses[name].host, interface)
        spec = {job: [_reachable(a, interface) for a in listed] for job, listed in spec.items()}
        hub = hub and Address.parse(_reachable(str(hub), interface))
    return Topology(spec, tasks, own, interface, hub)


def check_ports(topology: Topology) -> None:
    """Raises `InputError` if the port of one of this launcher's tasks is taken."""
    for task in topology.own:
        if task.address:
            ports.check_free(Address.parse(task.address).port)


def _find_own_tasks(addresses: Mapping[str, Address], timeout: float) -> list[str]:
    """Returns the tasks at this machine's addresses, and waits while DNS may yet point one here.

    A pod starts before DNS has its name, or while DNS still has the address of the pod it replaces.
    """
    hosts, deadline = {address.host for address in addresses.values()}, time.monotonic() + timeout
    short_name = socket.gethostname().partition(".")[0]
    while True:
        # Found first, so that a name which appears between the two look-ups is tried again.
        pending = sorted(h for h in hosts if not ports.resolve(h) or h.split(".")[0] == short_name)
        if own_hosts := set(filter(ports.is_ours, hosts)):
            return [name for name, address in addresses.items() if address.host in own_hosts]
        if not pending or time.monotonic() >= deadline:
            break
        time.sleep(_DNS_POLL_SECS)
    waited = (
        f", after waiting {timeout:g} s for DNS to give {', '.join(pending)}" if pending else ""
    )
    raise InputError(f"no address in cluster.spec is this machine's{waited}. Give --job and --task")


def _interface(trusted: str | None, addresses: Collection[Address]) -> str:
    if all(address.is_loopback for address in addresses):
        return ports.LOOPBACK
    if trusted is None:
        raise InputError(ClusterSpec.NEEDS_TRUST)
    ports.address_of(trusted)
    return trusted


def _reachable(text: str, interface: str) -> str:
    """Replaces a name that resolves to loopback with the interface's address.

    Debian resolves a machine's own name to loopback, where its servers will not listen.
    """
    address = Address.parse(text)
    is_itself = any(ip.startswith("127.") for ip in ports.resolve(address.host))
    return str(Address(ports.address_of(interface), address.port)) if is_itself else text


def _from_tf_config() -> tuple[Spec, list[str]] | None:
    """Returns TF_CONFIG's spec and task, if it is set. Its chief becomes worker 0."""
    try:
        settings = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (jobs := settings.get("cluster")):
            return None
        chiefs = [*jobs.get("chief", ()), *jobs.get("master", ())]
        spec = ClusterSpec(ps=jobs.get("ps", []), worker=[*chiefs, *jobs.get("worker", ())])
        job, index = settings["task"]["type"], int(settings["task"].get("index", 0))
    except pydantic.ValidationError as error:
        raise InputError(f"TF_CONFIG: {'; '.join(explain(error, ClusterSpec))}") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"TF_CONFIG should be JSON with a cluster and a task: {error!r}") from None
    index += len(chiefs) if job == "worker" else 0
    return spec.as_data(), [f"{'worker' if job in ('chief', 'master') else job} {index}"]
