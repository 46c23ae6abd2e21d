"""A real Kubernetes control plane on loopback, for benchmarks and tests.

It has no kubelets: a bound pod stays `Pending`, and a deleted one stays until its grace period is waived.
"""

import json
import os
import secrets
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from apportion.bench.ports import reserved_port
from apportion.proto.errors import Refusal

PROGRAMS_VARIABLE = "APPORTION_KUBE_BIN"
_GROUPS = {"admin": "system:masters", "limited": "limited"}
_CONTROLLERS = "deployment,replicaset,persistentvolume-binder,disruption,garbagecollector,namespace"
_START_SECONDS = 120


class ControlPlane:
    """etcd and kube-apiserver. The user `admin` may do anything, and `limited` what RBAC grants it."""

    def __init__(self, programs: Path, folder: Path, stack: ExitStack, server_flags: tuple[str, ...]) -> None:
        self.folder = folder
        self.tokens = {user: secrets.token_hex(16) for user in _GROUPS}
        self.authority = folder / "apiserver.crt"
        self._programs, self._stack = programs, stack
        port, *etcd_ports = (stack.enter_context(reserved_port()) for _ in range(3))
        self.url = f"https://127.0.0.1:{port}"
        clients, peers = (f"http://127.0.0.1:{each}" for each in etcd_ports)
        self.etcd_url = clients
        self._etcd_flags = [
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
        ]
        self._server_flags = [
            f"--etcd-servers={clients}",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            "--service-account-issuer=apportion",
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            # Each of these counts on a controller that does not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            *server_flags,
        ]

    def start(self) -> None:
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (self.folder / "accounts.key").write_bytes(key)
        users = (f"{token},{user},{user},{_GROUPS[user]}\n" for user, token in self.tokens.items())
        (self.folder / "tokens.csv").write_text("".join(users))
        self._stack.enter_context(self._running("etcd", *self._etcd_flags))
        self.start_server()

    def start_server(self) -> None:
        """Also after `server` has been killed."""
        self.server = self._stack.enter_context(self._running("kube-apiserver", *self._server_flags))
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline and self.server.poll() is None:
            with suppress(OSError, httpx.TransportError), self.client() as client:
                if client.get("/readyz").is_success and client.get("/api/v1/namespaces/default").is_success:
                    return
            time.sleep(0.2)
        log = (self.folder / "kube-apiserver.log").read_text()
        raise Refusal(f"kube-apiserver did not start: {log[-400:]}", "unavailable")

    def client(self) -> httpx.Client:
        """As `admin`."""
        headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
        trust = ssl.create_default_context(cafile=self.authority)
        return httpx.Client(base_url=self.url, headers=headers, verify=trust, timeout=60, trust_env=False)

    def kubeconfig(self, user: str = "admin", **credentials: Any) -> Path:
        """With the user's token, unless other credentials are given."""
        cluster = {"server": self.url, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "loopback", "cluster": cluster}],
            "users": [{"name": user, "user": credentials or {"token": self.tokens[user]}}],
            "contexts": [{"name": user, "context": {"cluster": "loopback", "user": user}}],
            "current-context": user,
        }
        (path := self.folder / f"{user}.kubeconfig").write_text(json.dumps(config))
        return path

    @contextmanager
    def kube_scheduler(self) -> Iterator[None]:
        """With its limit on requests lifted."""
        flags = "--kube-api-qps=10000", "--kube-api-burst=10000"
        with self._running("kube-scheduler", *self._component_flags(), *flags):
            yield

    @contextmanager
    def controllers(self) -> Iterator[None]:
        flags = f"--controllers={_CONTROLLERS}", "--kube-api-qps=500", "--kube-api-burst=500"
        with self._running("kube-controller-manager", *self._component_flags(), *flags):
            yield

    def _component_flags(self) -> list[str]:
        return [f"--kubeconfig={self.kubeconfig()}", "--leader-elect=false", "--secure-port=0"]

    @contextmanager
    def _running(self, program: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
        with (
            (self.folder / f"{program}.log").open("ab") as log,
            subprocess.Popen([self._programs / program, *flags], stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()


@contextmanager
def control_plane(*server_flags: str) -> Iterator[ControlPlane]:
    programs = os.environ.get(PROGRAMS_VARIABLE)
    if not programs or not Path(programs, "kube-apiserver").exists():
        raise Refusal(f"set {PROGRAMS_VARIABLE} to a folder with etcd, kube-apiserver and kube-scheduler")
    with TemporaryDirectory(prefix="apportion-kube-") as folder, ExitStack() as stack:
        plane = ControlPlane(Path(programs), Path(folder), stack, server_flags)
        plane.start()
        yield plane
