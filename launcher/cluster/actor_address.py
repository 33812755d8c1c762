"""Chooses the address at which a run's actors reach its learners."""

import dataclasses
import secrets

from a3c.config.actors import ActorSettings
from a3c.config.endpoints import Endpoint
from a3c.errors import InputError
from launcher.cluster.cleanup import socket_folder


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
        return dataclasses.replace(endpoint, queue=f"a3c-lab-{secrets.token_hex(12)}")
    return endpoint
