"""Where an agent is, in the forms that Mesos' clients read."""

import ipaddress
from functools import lru_cache
from zlib import crc32

from apportion.proto.addresses import join_address
from apportion.proto.mesos.values import Json

AGENT_PORT = 5051
"""Mesos' default. Our agents listen on no port, but clients need a number."""


def write_url(agent_id: str, hostname: str, address: str) -> Json:
    location = {"hostname": hostname, "ip": _ip(agent_id, address), "port": AGENT_PORT}
    return {"scheme": "http", "address": location, "path": "/slave(1)"}


def write_pid(agent_id: str, address: str) -> str:
    return f"slave(1)@{join_address(_ip(agent_id, address), AGENT_PORT)}"


def write_container_status(agent_id: str, address: str) -> Json:
    """A task shares its agent's network."""
    ip = _ip(agent_id, address)
    return {
        "network_infos": [{"ip_addresses": [{"protocol": "IPv6" if ":" in ip else "IPv4", "ip_address": ip}]}]
    }


def _ip(agent_id: str, address: str) -> str:
    """An agent without one gets an address made from its id, in 240.0.0.0/5, which no network routes."""
    if address and _is_ip(address):
        return address
    number = crc32(agent_id.encode())
    return f"{240 + (number >> 24 & 7)}.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"


@lru_cache(4096)
def _is_ip(address: str) -> bool:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return False
    return True
