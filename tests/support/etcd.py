"""A real etcd cluster on loopback."""

import base64
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

PATIENCE_SECONDS = 60


class Member:
    def __init__(self, address, command):
        self.address = address
        self._command = command
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, path, **request):
        url = f"http://{self.address}/v3/{path}"
        reply = httpx.post(url, json=request, timeout=10, trust_env=False, verify=False)
        return reply.raise_for_status().json()

    def leads(self):
        status = self.call("maintenance/status")
        return status.get("leader") == status["header"]["member_id"]


class Etcd:
    def __init__(self, members):
        self.members = members

    def url(self, prefix=""):
        return f"etcd://{','.join(member.address for member in self.members)}/{prefix}"

    def living(self):
        return [member for member in self.members if member.process.poll() is None]

    def leader(self):
        return next(member for member in self.living() if member.leads())

    def dump(self, prefix):
        """Keys beneath the prefix, without it, and their values."""
        found = self.living()[0].call("kv/range", key=_spell(f"/{prefix}/"), range_end=_spell(f"/{prefix}0"))
        return {
            base64.b64decode(pair["key"]).decode()[len(prefix) + 2 :]: base64.b64decode(pair.get("value", ""))
            for pair in found.get("kvs", [])
        }

    def put(self, prefix, key, value):
        self.living()[0].call(
            "kv/put", key=_spell(f"/{prefix}/{key}"), value=base64.b64encode(value).decode()
        )

    def delete(self, prefix, key):
        self.living()[0].call("kv/deleterange", key=_spell(f"/{prefix}/{key}"))

    def answers(self):
        """Wait until every member serves reads. False if one has ended, as when its port was taken."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self.living() == self.members:
            assert time.monotonic() < give_up, "etcd did not start"
            with suppress(httpx.HTTPError):
                return all(member.call("kv/range", key="AA==") for member in self.members)
            time.sleep(0.05)  # etcd announces nothing that could be waited on.
        return False


@contextmanager
def etcd_cluster(size=1):
    if shutil.which("etcd") is None:
        pytest.skip("needs etcd")
    for _ in range(3):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            cluster = Etcd([])
            for address, command in _commands(size, folder):
                cluster.members.append(Member(address, command))
                stack.callback(cluster.members[-1].kill)
            if cluster.answers():
                yield cluster
                return
    raise AssertionError("etcd ends as soon as it starts")


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{bound.getsockname()[1]}" for bound in sockets]


def _commands(size, folder):
    addresses = free_addresses(2 * size)
    clients, peers = addresses[:size], addresses[size:]
    everyone = ",".join(f"m{number}=http://{peer}" for number, peer in enumerate(peers))
    for number, (client, peer) in enumerate(zip(clients, peers, strict=True)):
        options = {
            "name": f"m{number}",
            "data-dir": f"{folder}/{number}",
            "listen-client-urls": f"http://{client}",
            "advertise-client-urls": f"http://{client}",
            "listen-peer-urls": f"http://{peer}",
            "initial-advertise-peer-urls": f"http://{peer}",
            "initial-cluster": everyone,
        }
        yield client, ["etcd", *(f"--{name}={value}" for name, value in options.items())]


def _spell(key):
    return base64.b64encode(key.encode()).decode()
