"""The bridge against a real API server: bindings beside kube-scheduler's, and starting on a large cluster."""

import base64
import resource
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from uuid import uuid4

import httpx
import msgspec
import trio

from apportion.agents import identical_agents
from apportion.agents.concurrency import background
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api, open_api
from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.api.kubeconfig import read_kubeconfig
from apportion.agents.kube.api.watch import Watch
from apportion.bench.cases.kube_control_plane import ControlPlane, control_plane
from apportion.bench.cases.meter import Figures, Meter, format_number, format_seconds, peak_mib
from apportion.bench.daemon_process import DaemonProcess, daemon_process
from apportion.bench.kube import WITHOUT_GRACE, create_node, for_each
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import HOSTNAME_LABEL

_STALL_SECONDS = 600
_REPLICAS = 50
_PUTS_AT_ONCE = 100


async def bindings(meter: Meter, nodes: int, pods: int) -> Figures:
    """The pods are there before each scheduler starts. One watch times the first binding to the last."""
    if pods < 2:
        raise Refusal("a rate needs at least 2 pods")
    async with _cluster(nodes) as (plane, api):
        async with _waiting_pods(api, "default-scheduler", pods) as bound:
            with plane.kube_scheduler():
                theirs = await bound.rate()
        meter.say(f"kube-scheduler made {format_number(theirs)} bindings a second")
        async with (
            _waiting_pods(api, "apportion", pods) as bound,
            _apportion(meter, plane) as daemon,
            daemon.profiling(meter.is_profiled("bind")),
        ):
            ours = await bound.rate()
    meter.say(f"Apportion made {format_number(ours)}, which is {ours / theirs:.2f} times as many")
    return {"bindings_per_s": ours, "kube_scheduler_bindings_per_s": theirs}


async def start(meter: Meter, nodes: int, pods: int) -> Figures:
    """From starting the daemon to its first binding, with `pods` of ours running already."""
    async with _cluster(nodes) as (plane, api):
        await _store_running_pods(plane, api, nodes, pods)
        async with _waiting_pods(api, "apportion", _REPLICAS) as bound:
            began = trio.current_time()
            async with _apportion(meter, plane) as daemon, daemon.profiling(meter.is_profiled("start")):
                await bound.rate()
        # The daemon is the only child that has ended.
        seconds, peak = bound.times[0] - began, peak_mib(resource.RUSAGE_CHILDREN)
    meter.say(f"The first pod was bound after {format_seconds(seconds)}")
    return {"first_binding_s": seconds, "peak_mib": peak}


class _Bindings:
    def __init__(self, expected: int) -> None:
        self.times: list[float] = []
        self._expected, self._bound = expected, set[str]()

    def hear(self, key: str, plain: Object | None) -> None:
        if plain and plain["spec"].get("nodeName") and key not in self._bound:
            self._bound.add(key)
            self.times.append(trio.current_time())

    async def rate(self) -> float:
        began = trio.current_time()
        while len(self.times) < self._expected:
            if trio.current_time() - max([began, *self.times[-1:]]) > _STALL_SECONDS:
                raise Refusal(f"only {len(self.times)} of {self._expected} pods were bound", "unavailable")
            await trio.sleep(0.1)
        return (len(self.times) - 1) / (self.times[-1] - self.times[0])


@asynccontextmanager
async def _cluster(nodes: int) -> AsyncIterator[tuple[ControlPlane, Api]]:
    with control_plane() as plane:
        async with open_api(read_kubeconfig(plane.kubeconfig())) as api:
            agents = identical_agents(nodes, "cpus:16;mem:65536", prefix="node", max_pods=110)
            named = (msgspec.structs.replace(each, labels={HOSTNAME_LABEL: each.id}) for each in agents)
            await for_each(named, lambda node: create_node(api, node))
            yield plane, api


def _apportion(meter: Meter, plane: ControlPlane) -> AbstractAsyncContextManager[DaemonProcess]:
    return daemon_process("--kubeconfig", str(plane.kubeconfig()), profiles=meter.profiles)


def _pod(name: str, scheduler: str) -> Object:
    container = {
        "name": "main",
        "image": "pause",
        "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}},
    }
    return {"metadata": {"name": name}, "spec": {"schedulerName": scheduler, "containers": [container]}}


@asynccontextmanager
async def _waiting_pods(api: Api, scheduler: str, count: int) -> AsyncIterator[_Bindings]:
    """In a namespace named after the scheduler. They are deleted afterwards."""
    path, names = kinds.POD.path(f"{scheduler}/"), [f"pod-{index}" for index in range(count)]
    await api.request("POST", kinds.NAMESPACE.path(), {"metadata": {"name": scheduler}})
    await for_each(names, lambda name: api.request("POST", path, _pod(name, scheduler)))
    bound = _Bindings(count)
    async with background() as nursery:
        watch = Watch(api, kinds.POD, bound.hear, scheduler)
        nursery.start_soon(watch.run, lambda problem: None)
        await watch.synced.wait()
        yield bound
    await for_each(names, lambda name: api.request("DELETE", f"{path}/{name}", WITHOUT_GRACE))


async def _store_running_pods(plane: ControlPlane, api: Api, nodes: int, count: int) -> None:
    """Copies of one that the API server has filled in, put straight into etcd, which is far quicker."""
    model = await api.request("POST", kinds.POD.path("default/"), _pod("model", "apportion"), dryRun="All")
    names = [each["metadata"]["name"] for each in (await api.request("GET", kinds.NODE.path()))["items"]]

    def put(index: int) -> Object:
        name, app = f"running-{index}", f"app-{index // _REPLICAS}"
        pod = model | {
            "metadata": model["metadata"] | {"name": name, "uid": str(uuid4()), "labels": {"app": app}},
            "spec": model["spec"] | {"nodeName": names[index % nodes]},
            "status": {"phase": "Running", "startTime": model["metadata"]["creationTimestamp"]},
        }
        key, value = f"/registry/pods/default/{name}".encode(), msgspec.json.encode(pod)
        return {
            "requestPut": {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()}
        }

    async with httpx.AsyncClient(timeout=_STALL_SECONDS, trust_env=False) as etcd:
        for first in range(0, count, _PUTS_AT_ONCE):
            puts = [put(index) for index in range(first, min(first + _PUTS_AT_ONCE, count))]
            (await etcd.post(f"{plane.etcd_url}/v3/kv/txn", json={"success": puts})).raise_for_status()
