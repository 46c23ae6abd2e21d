"""The API server is the truth, whatever fails."""

import threading
from collections import Counter

import pytest
import trio

from apportion.agents import connect, list_pods
from apportion.agents.kube.api import kinds
from support.kube import PATIENCE_SECONDS, condition, node_of
from support.kube_proxy import LOSE_THE_ANSWER, proxy_to
from support.processes import daemon

pytestmark = pytest.mark.slow

GANG = {"pod-group.scheduling.sigs.k8s.io/name": "job", "pod-group.scheduling.sigs.k8s.io/min-available": "3"}


def bound(pods):
    return Counter(filter(None, map(node_of, pods.values())))


def books(served):
    async def read():
        async with connect(served.wire) as client:
            return {pod.id.partition("/")[2]: pod.node for pod in await list_pods(client)}

    return trio.run(read)


@pytest.fixture
def proxy(cluster):
    with proxy_to(cluster.plane) as proxy:
        yield proxy


def on_binding(proxy, name, *outcomes):
    """Each real attempt to bind the pod meets the next outcome. One that is a function is called first."""
    remaining = iter(outcomes)

    def interfere(method, path):
        outcome = next(remaining, None) if path.endswith(f"/{name}/binding") else None
        return outcome() if callable(outcome) else outcome

    proxy.interfere = interfere


def test_killing_either_side_under_load_overcommits_nothing_and_forgets_nothing(cluster, ns, bridge):
    for index in range(10):
        cluster.add_node(f"node-{index}")
    cluster.add_pods([f"{ns}/early-{index}" for index in range(250)], "100m")
    with bridge():
        cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() >= 20)
    cluster.add_pods([f"{ns}/late-{index}" for index in range(170)], "100m")
    before = bound(cluster.until(kinds.POD, ns, bool)).total()

    def settled(pods):
        told = sum(condition(pod).get("status") == "False" and not node_of(pod) for pod in pods.values())
        return bound(pods).total() >= 400 and bound(pods).total() + told == len(pods)

    with bridge() as served:
        cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() >= before + 20)
        cluster.plane.server.kill()
        cluster.plane.server.wait()
        served.wait_for("retrying")
        cluster.plane.start_server()
        pods = cluster.until(kinds.POD, ns, settled)
        assert (len(pods), set(bound(pods).values())) == (420, {40})
        assert books(served) == {name: node_of(pod) for name, pod in pods.items()}


def test_a_doubtful_binding_keeps_its_room_and_a_refused_one_gives_it_back(cluster, ns, bridge, proxy):
    cluster.add_node("a")
    with bridge(kubeconfig=proxy.kubeconfig):
        on_binding(proxy, "doubtful", 429, 500, LOSE_THE_ANSWER)
        cluster.add_pod(f"{ns}/doubtful", "3")
        cluster.add_pod(f"{ns}/rival", "3")
        cluster.until_bound(f"{ns}/doubtful")
        cluster.until_told(f"{ns}/rival")
        cluster.delete(kinds.POD, f"{ns}/rival")

        on_binding(proxy, "refused", *[403] * 100)
        cluster.add_pod(f"{ns}/refused")
        assert "the proxy says 403" in cluster.until_event(f"{ns}/refused", "FailedBinding")["message"]
        cluster.add_pod(f"{ns}/next")
        cluster.until_bound(f"{ns}/next")
        on_binding(proxy, "refused")
        cluster.delete(kinds.POD, f"{ns}/next")
        cluster.until_bound(f"{ns}/refused")


def test_a_pod_or_node_may_go_while_it_is_being_bound(cluster, ns, bridge, proxy):
    cluster.add_node("a")

    def make_it_again():
        cluster.delete(kinds.POD, f"{ns}/again")
        cluster.add_pod(f"{ns}/again", "6")

    def remove_the_node():
        cluster.delete(kinds.NODE, "a")
        return 503

    with bridge(kubeconfig=proxy.kubeconfig) as served:
        on_binding(proxy, "again", make_it_again)
        cluster.add_pod(f"{ns}/again", "4")
        cluster.until_told(f"{ns}/again", "nsufficient cpu")

        on_binding(proxy, "homeless", remove_the_node, *[503] * 100)
        cluster.add_pod(f"{ns}/homeless", "4")
        cluster.until_told(f"{ns}/homeless", "no nodes")
        on_binding(proxy, "homeless")
        cluster.add_node("b", "10")
        assert bound(cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 2)) == {"b": 2}
        assert books(served) == {"again": "b", "homeless": "b"}


def test_room_that_another_scheduler_takes_meanwhile_is_not_used_twice(cluster, ns, bridge, proxy):
    cluster.add_node("a")

    def take_it():
        cluster.add_pod(f"{ns}/theirs", "3", scheduler="other", nodeName="a")
        return 503

    with bridge(kubeconfig=proxy.kubeconfig):
        on_binding(proxy, "ours", take_it, *[503] * 100)
        cluster.add_pod(f"{ns}/ours", "3")
        cluster.until_told(f"{ns}/ours", "nsufficient cpu")


def test_a_gang_is_rehearsed_and_one_that_fails_half_way_is_completed(cluster, ns, bridge, proxy):
    cluster.add_node("a", "3")
    with bridge(kubeconfig=proxy.kubeconfig):
        proxy.interfere = lambda method, path: 403 if "/member-2/binding" in path else None
        cluster.add_pods([f"{ns}/member-{index}" for index in range(3)], "1", GANG)
        cluster.until_event(f"{ns}/member-2", "FailedBinding")
        assert not bound(cluster.until(kinds.POD, ns, bool))

        mended = threading.Event()
        on_binding(proxy, "member-2", 500, 403, lambda: mended.wait(PATIENCE_SECONDS) and None)
        cluster.until(kinds.POD, ns, lambda pods: bound(pods).total() == 2)
        cluster.add_pod(f"{ns}/rival")
        cluster.until_told(f"{ns}/rival")
        mended.set()
        cluster.until_bound(f"{ns}/member-2")


def test_only_the_leader_runs_the_bridge(cluster, ns, proxy):
    cluster.add_node("a")
    shared = {"state": cluster.plane.etcd_url.replace("http", "etcd")}
    with daemon(
        "--kubeconfig", cluster.plane.kubeconfig("limited"), "--lease-seconds", 60, **shared
    ) as leader:
        leader.wait_for("scheduling")
        with daemon("--kubeconfig", proxy.kubeconfig, **shared) as standby:
            cluster.add_pod(f"{ns}/before", "3")
            cluster.until_bound(f"{ns}/before")
            assert not proxy.requests
            leader.process.terminate()
            cluster.add_pod(f"{ns}/after", "3")
            standby.wait_for("scheduling")
            assert books(standby) == {"before": "a", "after": None}
