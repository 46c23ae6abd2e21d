"""Ports for servers that must be told theirs beforehand, or that start again on the same one."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free port on loopback. On Linux, nobody who asks for any free port is given it meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # Only there can a server share a port with one who does not listen.
            holder.close()
        yield port
