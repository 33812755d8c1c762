"""Works out a cluster's tasks and addresses, and which tasks this launcher starts."""

import secrets
import socket
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from a3c.config.actors import ActorSettings
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError
from a3c.parameters.links import PortAddress, ServerAddress, SocketAddress
from launcher.cluster import slurm, tf_config
from launcher.cluster.cleanup import socket_folder
from launcher.config.schema import Address, ClusterSpec, Config
from launcher.protocol import ports, secret
from launcher.protocol.tasks import CHIEF, Network, Spec, Task, plan_tasks

_DNS_SECS, _DNS_POLL_SECS = 60.0, 0.5  # Kubernetes's DNS caches an answer for 30 s by default


@dataclass(frozen=True)
class Topology:
    """Holds a cluster's tasks and addresses, as this launcher sees them."""

    spec: Spec  # as this host should dial it. Empty if the config only counts the tasks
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

    def network_of(self, task: Task, sockets: Path) -> Network:
        """Returns the servers' addresses for one of this launcher's tasks.

        Its own servers are reached by Unix sockets in the folder `sockets`. They open a port as
        well only if the run has other launchers.
        """
        servers: list[ServerAddress] = [
            SocketAddress(str(sockets / f"ps{ps.index}"))
            if ps in self.own
            else PortAddress(*Address.parse(self.spec["ps"][ps.index]), secret.key_for(ps.name))
            for ps in self.tasks
            if ps.job == "ps"
        ]
        if task.job != "ps":
            return Network(servers, [])
        port = [PortAddress(*self.port_of(task), secret.key_for(task.name))] if self.hub else []
        return Network(servers, [servers[task.index], *port])

    def listening_address(self, address: Address) -> Address:
        """Returns where to listen, so that the other hosts find this one at `address`."""
        return Address(ports.address_on(self.interface, address.host), address.port)

    def port_of(self, server: Task) -> Address:
        """Returns where one of this launcher's servers listens for other hosts."""
        return self.listening_address(Address.parse(self.spec["ps"][server.index]))


def plan_cluster(config: Config, job: str | None = None, index: int | None = None) -> Topology:
    """Returns the topology of a run.

    This launcher's tasks are chosen by `job` and `index`, TF_CONFIG, Slurm, or else as those at
    this machine's addresses.
    """
    cluster = config.cluster
    spec, chosen = tf_config.spec_and_tasks() or slurm.spec_and_tasks(cluster) or ({}, None)
    if cluster.spec:
        if spec and spec != cluster.spec.as_data():
            raise InputError("cluster.spec differs from the cluster in TF_CONFIG: give only one")
        spec = cluster.spec.as_data()
    if job is not None or index is not None:
        if job not in spec:
            raise InputError("--job must be ps or worker, and needs a cluster.spec to choose from")
        chosen = [f"{job} {i}" for i in (range(len(spec[job])) if index is None else [index])]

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
    """Raises `InputError` if the port of one of this launcher's servers is needed, and taken."""
    for task in topology.own:
        if task.job == "ps" and topology.hub:
            ports.check_free(topology.port_of(task))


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
    ports.address_on(trusted, "localhost")  # which checks that it exists
    return trusted


def _reachable(text: str, interface: str) -> str:
    """Replaces a name that resolves to loopback with the interface's address.

    Debian resolves a machine's own name to loopback, where its servers will not listen.
    """
    host, port = Address.parse(text)
    is_itself = any(ip.startswith("127.") for ip in ports.resolve(host))
    return str(Address(ports.address_on(interface, host), port)) if is_itself else text


def find_endpoint(settings: ActorSettings | None, *, has_other_hosts: bool) -> Endpoint | None:
    """Returns the config's endpoint, or a default. ZeroMQ's is a socket that only we can open."""
    if settings is None:
        return None
    if settings.address:
        endpoint = Endpoint.parse(settings.address, settings.keys)
    elif settings.transport == "zeromq":
        endpoint = Endpoint("ipc", str(socket_folder() / "actors"), 0, settings.keys)
    else:
        endpoint = Endpoint("amqp", "localhost", 5672)
    is_explicit = endpoint.port if endpoint.transport == "zeromq" else endpoint.queue
    if has_other_hosts and (endpoint.is_wildcard or not is_explicit):
        raise InputError(
            "learners on several hosts need an actors.address that each can dial: the chief's "
            "host and a port, or a broker and ?queue=NAME"
        )
    if endpoint.transport == "rabbitmq" and not endpoint.queue:
        return replace(endpoint, queue=f"a3c-lab-{secrets.token_hex(12)}")
    return endpoint
