"""A real etcd cluster on loopback."""

import base64
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from apportion.bench.ports import reserved_port

PATIENCE_SECONDS = 60


class Member:
    def __init__(self, address, command, tls=None):
        self.address = address
        self.headers = {}
        self._tls = tls
        self._command = command
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, path, **request):
        url = f"http{'s' * bool(self._tls)}://{self.address}/v3/{path}"
        options = {"trust_env": False, "verify": self._tls or False, "headers": self.headers}
        reply = httpx.post(url, json=request, timeout=PATIENCE_SECONDS, **options)
        return reply.raise_for_status().json()

    def is_healthy(self):
        url = f"http{'s' * bool(self._tls)}://{self.address}/health"
        return httpx.get(url, trust_env=False, verify=self._tls or False).raise_for_status()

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

    def put(self, prefix, key, value, seconds=None):
        call = self.living()[0].call
        lease = call("lease/grant", TTL=seconds)["ID"] if seconds else "0"
        call("kv/put", key=_spell(f"/{prefix}/{key}"), value=base64.b64encode(value).decode(), lease=lease)

    def outlast(self, seconds, member=None):
        """Wait until etcd's own clock has run for that long, which it does only while it has a leader."""
        call = (member or self.living()[0]).call
        lease = call("lease/grant", TTL=seconds)["ID"]
        give_up = time.monotonic() + seconds + PATIENCE_SECONDS
        while time.monotonic() < give_up:
            with suppress(httpx.HTTPError):  # As during an election.
                if call("lease/timetolive", ID=lease).get("TTL") == "-1":
                    return
            time.sleep(0.1)
        raise AssertionError("etcd's clock stands still")

    def delete(self, prefix, key):
        self.living()[0].call("kv/deleterange", key=_spell(f"/{prefix}/{key}"))

    def require_user(self, name, password, prefix):
        """Turn authentication on, with a user who may use that prefix alone."""
        call = self.members[0].call
        for each in ("root", name):
            call("auth/user/add", name=each, password=password)
            call("auth/role/add", name=each)
            call("auth/user/grant", user=each, role=each)
        keys = {"key": _spell(f"/{prefix}/"), "range_end": _spell(f"/{prefix}0")}
        call("auth/role/grant", name=name, perm={"permType": "READWRITE", **keys})
        call("auth/enable")
        self.members[0].headers = {
            "Authorization": call("auth/authenticate", name="root", password=password)["token"]
        }

    def wait_until_healthy(self):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self.living() == self.members and time.monotonic() < give_up:
            with suppress(httpx.HTTPError):
                if all(member.is_healthy() for member in self.members):
                    return
            time.sleep(0.05)  # etcd announces nothing that could be waited on.
        raise AssertionError("etcd did not start")


@contextmanager
def etcd_cluster(size=1, *, build="system", tls=None, **options):
    """The "kubernetes" build comes with the control plane. `tls` is for the tests' own calls."""
    path = os.environ.get("APPORTION_KUBE_BIN", "") if build == "kubernetes" else None
    if (program := shutil.which("etcd", path=path)) is None:
        pytest.skip("needs etcd" if path is None else "needs etcd in APPORTION_KUBE_BIN")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        addresses = [f"127.0.0.1:{stack.enter_context(reserved_port())}" for _ in range(2 * size)]
        cluster = Etcd([])
        for address, command in _commands(addresses, folder, "https" if tls else "http"):
            cluster.members.append(Member(address, [program, *command, *flags], tls))
            stack.callback(cluster.members[-1].kill)
        cluster.wait_until_healthy()
        yield cluster


def _commands(addresses, folder, scheme):
    clients, peers = addresses[::2], addresses[1::2]
    everyone = ",".join(f"m{number}=http://{peer}" for number, peer in enumerate(peers))
    for number, (client, peer) in enumerate(zip(clients, peers, strict=True)):
        options = {
            "name": f"m{number}",
            "data-dir": f"{folder}/{number}",
            "listen-client-urls": f"{scheme}://{client}",
            "advertise-client-urls": f"{scheme}://{client}",
            "listen-peer-urls": f"http://{peer}",
            "initial-advertise-peer-urls": f"http://{peer}",
            "initial-cluster": everyone,
        }
        yield client, [f"--{name}={value}" for name, value in options.items()]


def _spell(key):
    return base64.b64encode(key.encode()).decode()
