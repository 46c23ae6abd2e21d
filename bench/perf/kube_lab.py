"""A suite's cluster as a real Kubernetes API server, with whichever schedulers run there."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice

import trio
from msgspec.structs import replace

from apportion.agents.concurrency import background
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api, ApiError, back_off, open_api
from apportion.agents.kube.api.kinds import Object
from apportion.agents.kube.api.kubeconfig import Access
from apportion.agents.kube.api.watch import Watch, pages
from apportion.bench.kube import WITHOUT_GRACE, create_node, for_each
from apportion.bench.perf.lab import Lab, ReadyNode, admits
from apportion.bench.perf.schedulers import Scheduler
from apportion.bench.perf.submitters import POLL_SECONDS, PodRecord, Submitter
from apportion.bench.perf.suite import Deployment, Suite
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.nodes import is_unready, read_node
from apportion.proto.kube.pods import read_pod
from apportion.proto.messages.agents import AgentSpec, Taint
from apportion.proto.messages.pods import Toleration
from apportion.proto.resources import Resources

MARK = "apportion/perf"
"""The label of all that a run makes, and the taint that keeps others' pods off its nodes."""
_WITHOUT_KUBELET = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_TRIES = 6


class KubeLab(Lab):
    caveat = (
        "Real schedulers on one API server. On a node without a kubelet, a pod counts as running once bound."
    )

    def __init__(self, suite: Suite, api: Api, simulated: bool) -> None:
        super().__init__(suite)
        self.api = api
        self.place = f"The Kubernetes cluster at {api.url}"
        self.schedulers = {name: Scheduler(name, name, name) for name in suite.all_schedulers()}
        self.with_kubelet: set[str] = set()
        self._selector = suite.node_selector | ({MARK: self.name} if simulated else {})
        self._tolerated = (MARK, *_WITHOUT_KUBELET) if simulated else ()

    async def ready_nodes(self) -> list[ReadyNode]:
        template = self.suite.template
        pod = replace(
            template,
            node_selector=template.node_selector | self._selector,
            tolerations=(*template.tolerations, *map(Toleration, self._tolerated)),
        )
        nodes, used = [], defaultdict[str, list[Resources]](list)
        async for plain in self._listed(kinds.NODE):
            with suppress(Refusal):
                if admits(node := read_node(plain), pod) and (self._tolerated or not is_unready(plain)):
                    nodes.append(node)
                if plain["status"].get("nodeInfo", {}).get("kubeletVersion"):
                    self.with_kubelet.add(node.id)
        running = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        async for plain in self._listed(kinds.POD, fieldSelector=running):
            with suppress(Refusal):
                used[plain["spec"]["nodeName"]].append(read_pod(plain).resources)
        return [ReadyNode(node.id, node.resources, Resources.total(used[node.id])) for node in nodes]

    @asynccontextmanager
    async def submitter(self, scheduler: Scheduler, role: str) -> AsyncIterator[Submitter]:
        submitter = _KubeSubmitter(self, scheduler.name)
        async with background() as nursery:
            watch = Watch(self.api, kinds.POD, submitter.hear, self.name)
            nursery.start_soon(watch.run, lambda problem: None)
            await watch.synced.wait()
            try:
                yield submitter
            finally:
                with trio.move_on_after(self.clean_up_seconds):
                    await self.remove_pods()

    def manifest(self, deployment: Deployment, scheduler: str) -> Object:
        plain = self.suite.manifest(deployment.config)
        # YuniKorn needs each pod to name its application.
        plain["metadata"]["labels"] |= {"applicationId": deployment.pod.name, MARK: self.name}
        spec = plain["spec"]
        spec["schedulerName"] = scheduler
        spec["nodeSelector"] = (spec.get("nodeSelector") or {}) | self._selector
        spec["tolerations"] = [
            *(spec.get("tolerations") or ()),
            *({"key": key, "operator": "Exists"} for key in self._tolerated),
        ]
        return plain

    async def add_nodes(self) -> None:
        def marked(node: AgentSpec) -> AgentSpec:
            taints = (*node.taints, Taint(MARK, "NoSchedule", self.name))
            return replace(node, labels=node.labels | {MARK: self.name}, taints=taints)

        nodes = map(marked, self.suite.nodes(f"{self.name}-node"))
        await for_each(
            (node for node in nodes if not self.stopping), lambda node: create_node(self.api, node)
        )

    async def remove_pods(self) -> None:
        await self._remove(kinds.POD, self.name)

    async def remove_nodes(self) -> None:
        await self._remove(kinds.NODE, "")

    async def _remove(self, kind: kinds.Kind, within: str) -> None:
        """Those with this run's mark. A creation that was cut short may land late, so it looks again."""

        async def delete(key: str) -> None:
            try:
                await self.api.request("DELETE", kind.path(key), WITHOUT_GRACE)
            except ApiError as error:
                if error.status != 404:
                    raise

        selector = {"labelSelector": f"{MARK}={self.name}"}
        while left := [each async for each in self._listed(kind, within, **selector)]:
            # Those that wait go first, or they would be placed where the others have just been.
            await for_each(
                map(kinds.key_of, sorted(left, key=lambda each: "nodeName" in each["spec"])), delete
            )
            await trio.sleep(10 * POLL_SECONDS)

    async def _listed(self, kind: kinds.Kind, within: str = "", **selectors: str) -> AsyncIterator[Object]:
        async for page in pages(self.api, kind.path(f"{within}/"), **selectors):
            for plain in page["items"]:
                yield plain


class _KubeSubmitter(Submitter):
    """Creates bare pods: the controller manager's limit on requests would hide the scheduler's pace."""

    def __init__(self, lab: KubeLab, scheduler: str) -> None:
        super().__init__()
        self._lab, self._scheduler = lab, scheduler
        self._reasons: dict[str, str] = {}

    async def deploy(self, deployments: Sequence[Deployment]) -> None:
        manifests = [(each.pod, self._lab.manifest(each, self._scheduler)) for each in deployments]

        async def create(place: tuple[int, int]) -> None:
            pod, manifest = manifests[place[0]]
            name = f"{pod.name}-{place[1]}"
            record = PodRecord(f"{self._lab.name}/{name}", pod, trio.current_time())
            self.records[record.id] = record
            await self._post(manifest | {"metadata": manifest["metadata"] | {"name": name}})
            self._note_accepted([record])

        places = (
            (index, copy) for index, (pod, _) in enumerate(manifests) for copy in range(pod.replicas or 0)
        )
        await for_each(places, create)

    async def _post(self, manifest: Object) -> None:
        path = kinds.POD.path(f"{self._lab.name}/")
        for delay in islice(back_off(), _TRIES):
            try:
                await self._lab.api.request("POST", path, manifest)
                return
            except ApiError as error:
                # A new namespace gets its service account a moment later.
                if "error looking up service account" not in str(error):
                    raise
            await trio.sleep(delay)
        await self._lab.api.request("POST", path, manifest)

    async def why_waiting(self, record: PodRecord) -> str:
        return self._reasons.get(record.id) or f"no word from a scheduler named {quote(self._scheduler)}"

    def hear(self, key: str, plain: Object | None) -> None:
        if (record := self.records.get(key)) is None:
            return
        if plain is None:
            self._note_ended(record, "deleted", "")
            return
        now, node, status = trio.current_time(), plain["spec"].get("nodeName"), plain["status"]
        if node:
            self._note_bound(record, node, now)
            if status["phase"] in ("Running", "Succeeded") or node not in self._lab.with_kubelet:
                self._note_running(record, now)
        if status["phase"] == "Failed":
            self._note_ended(record, "failed", status.get("message", ""))
        for condition in status.get("conditions", ()):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                self._reasons[key] = condition.get("message", "")


@asynccontextmanager
async def open_kube_lab(suite: Suite, access: Access, simulate_nodes: bool) -> AsyncIterator[Lab]:
    async with open_api(access) as api:
        lab = KubeLab(suite, api, simulate_nodes)
        suite.notes += ["role_fairness needs a daemon, and is skipped."] * bool(
            suite.scenarios.role_fairness.cases
        )
        if suite.cluster.nodes and not simulate_nodes:
            suite.notes.append("The file's nodes are not made without --simulate-nodes.")
        if not (simulate_nodes or await lab.ready_nodes()):
            raise Refusal(f"no node at {api.url} is ready for these pods; --simulate-nodes would make some")
        await api.request(
            "POST", kinds.NAMESPACE.path(), {"metadata": {"name": lab.name, "labels": {MARK: lab.name}}}
        )
        try:
            if simulate_nodes:
                await lab.add_nodes()
            yield lab
        finally:
            # Even at a second Ctrl-C, since nothing else would ever remove them.
            with trio.move_on_after(lab.clean_up_seconds, shield=True):
                try:
                    await api.request("DELETE", kinds.NAMESPACE.path(lab.name))
                finally:
                    if simulate_nodes:
                        await lab.remove_nodes()
