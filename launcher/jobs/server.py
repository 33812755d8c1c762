"""Starts the TensorFlow server of a ps or a worker."""

import contextlib
import os

import tensorflow as tf
from logbook import Logger

from a3c.parameters import exchange
from a3c.parameters.sessions import session_config
from launcher.config.schema import Address
from launcher.protocol import ports
from launcher.protocol.logs import FILE_ONLY
from launcher.protocol.tasks import Spec, Task

log = Logger(__name__)


def bypass_proxy(spec: Spec) -> None:
    """Exempts the cluster from the user's HTTP proxy, which gRPC would use even for loopback."""
    hosts = {Address.parse(address).host for addresses in spec.values() for address in addresses}
    os.environ["no_grpc_proxy"] = ",".join(hosts)  # noqa: SIM112


def start_server(task: Task, spec: Spec, interface: str = ports.LOOPBACK) -> tf.distribute.Server:
    """Starts the task's server, listening on `interface` alone where the platform allows."""
    if task.job == "ps":
        _stop_preempting()
    config = session_config(task.threads)
    server = tf.distribute.Server(spec, task.job, task.index, config=config, start=False)
    address = spec[task.job][task.index]
    try:
        ports.bind_to_interface(Address.parse(address).port, interface)
    except OSError as error:
        log.warning(
            "The cluster's ports are open on every interface ({}). Whoever reaches them can "
            "run code: use a firewall, or cluster.num_ps: 0",
            error,
        )
    if task.job == "ps":
        with contextlib.suppress(OSError):  # then its workers use gRPC, and log that
            exchange.serve(f"grpc://{address}", server.target)
    server.start()
    log.notice("Serving on {} as process {}", address, os.getpid(), extra=FILE_ONLY)
    return server


def _stop_preempting() -> None:
    """Keeps this thread's future threads from displacing the one that wakes them, on Linux.

    If a call is cleaned up before its executor has returned, TensorFlow keeps 2 kB of it for ever.
    """
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
