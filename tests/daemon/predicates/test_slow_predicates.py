import json
import random
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio
import trustme

from apportion.agents import Client
from apportion.agents.client.pods import delete_pods, submit_pods, wait_for_pods, why_pod
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.daemon.predicates.trying import NodeTrier
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration
from support.pods import nodes, pod, states, submit

MODES = [1, 7, "adaptive"]
NODES = [AgentSpec(f"n{i}", Resources.parse("cpus:4;mem:1024")) for i in range(200)]


def rank(node):
    return int(node.id[1:])


@pytest.mark.parametrize("seed", range(20))
async def test_every_mode_finds_the_same_whatever_answers_first(seed, autojump_clock):
    dice = random.Random(seed)
    fates = dice.choices(["no", "yes", "raise", "hang"], [60, seed % 3, 1, 1], k=len(NODES))
    delays = [dice.random() for _ in NODES]

    async def predicate(pod, node):
        await trio.sleep(99 if fates[rank(node)] == "hang" else delays[rank(node)])
        if fates[rank(node)] == "raise":
            raise OSError("broken")
        return fates[rank(node)] == "yes"

    findings = [await NodeTrier([predicate], mode, 5).find(pod("p"), NODES) for mode in MODES]
    assert findings[0] == findings[1] == findings[2]
    failures = [index for index, fate in enumerate(fates) if fate in ("raise", "hang")]
    tried = fates[: failures[2]] if len(failures) > 2 else fates
    assert findings[0].node == (f"n{tried.index('yes')}" if "yes" in tried else None)


async def test_adaptive_goes_wide_after_misses_and_decays_after_hits(autojump_clock):
    calls, first_fit = [], 0

    async def predicate(pod, node):
        calls.append(node)
        await trio.sleep(1 if rank(node) <= first_fit else 4)
        return rank(node) >= first_fit

    async def measure():
        calls.clear()
        started = trio.current_time()
        assert (await trier.find(pod("p"), NODES)).node == f"n{first_fit}"
        return len(calls), trio.current_time() - started

    trier = NodeTrier([predicate], "adaptive", 5)
    assert await measure() == (1, 1)
    first_fit = 100
    assert (await measure())[1] == 5  # Three singly, two rounds wide, and no wait for those ranked lower.
    first_fit = 0
    assert [(await measure())[0] for _ in range(5)] == [64, 16, 4, 1, 1]


@pytest.mark.parametrize("mode", MODES)
async def test_pods_and_gangs_land_on_the_best_nodes_that_pass(mode):
    async def every_fifth(pod, node):
        return rank(node) % 5 == 4 or "not a fifth"

    async with paused_cluster(predicates=[every_fifth], try_nodes_concurrency=mode) as cluster:
        await cluster.register(NODES[:20])
        await submit(
            cluster, pod("a", "cpus:3"), pod("g", "cpus:3", gang="g", replicas=3), pod("z", "cpus:3")
        )
        assert await nodes(cluster.client) == {"a": "n4", "g-0": "n9", "g-1": "n14", "g-2": "n19", "z": None}
        why = await why_pod(cluster.client, "z")
        assert why.message == "0 of 20 nodes fit: not a fifth (16); insufficient cpus (4)"


async def test_refused_pods_are_not_asked_about_again_until_a_node_changes():
    asked = []

    async def predicate(pod, node):
        asked.append((pod.name, node.id))
        return pod.name == "good" or node.id == "n3"

    async with paused_cluster(predicates=[predicate]) as cluster:
        await cluster.register(NODES[:3])
        await submit(cluster, pod("bad", "cpus:0.1", replicas=30), pod("good"))
        assert asked.index(("good", "n0")) == 3
        assert len(asked) == 30 * 3 + 1
        await cluster.advance(200)
        assert len(asked) == 30 * 3 + 1
        await cluster.register(NODES[3:4])
        await cluster.settle()
        assert len(asked) == 30 * 4 + 1
        assert set((await states(cluster.client)).values()) == {"running"}


async def test_a_predicate_that_fails_is_tried_again_later():
    broken = True

    async def flaky(pod, node):
        if broken:
            raise OSError("no licence server")
        return True

    async with paused_cluster(predicates=[flaky]) as cluster:
        await cluster.register(NODES)
        await submit(cluster, pod("a"))
        assert "flaky failed: OSError: no licence server" in (await why_pod(cluster.client, "a")).message
        broken = False
        await cluster.advance(5)
        assert await nodes(cluster.client) == {"a": "n0"}


async def test_the_actor_goes_on_meanwhile_and_the_fit_is_checked_again():
    asked, release = trio.Event(), trio.Event()

    async def predicate(pod, node):
        if pod.name in ("slow", "doomed"):
            asked.set()
            await release.wait()
        return True

    async with (
        run_daemon(Settings(predicates=[predicate], predicate_timeout=100)) as daemon,
        Client.over(daemon.entrance.open_trusted("test")) as client,
    ):
        await client.call(RegisterAgents([Registration(node) for node in NODES[:2]]))
        await submit_pods(client, [pod("slow", "cpus:3")], "a")
        await submit_pods(client, [pod("doomed")], "c")
        await asked.wait()
        await wait_for_pods(client, await submit_pods(client, [pod("quick", "cpus:3")], "b"), "bound")
        await delete_pods(client, ["doomed"])
        release.set()
        await wait_for_pods(client, ["slow"], "bound")
        assert await nodes(client) == {"slow": "n1", "quick": "n0"}


async def test_a_hoarders_offers_are_taken_only_where_the_predicate_agrees():
    async def last_two(pod, node):
        return rank(node) >= 4

    async with paused_cluster(predicates=[last_two]) as cluster:
        await cluster.register(NODES[:6])
        hoarder = await cluster.add_framework("hoarder", "h")
        await cluster.settle()
        await submit(cluster, pod("p", "cpus:4", replicas=3))
        await cluster.advance(3)
        assert await nodes(cluster.client) == {"p-0": "n4", "p-1": "n5", "p-2": None}
        assert sum(offer.made_at == 0 for offer in hoarder.offers) == 4


@contextmanager
def extender(answer, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/filter"
        finally:
            server.shutdown()


@pytest.mark.parametrize("style", ["names", "nodes", "echoes names", "echoes nodes"])
async def test_an_extender_filters_nodes(style):
    requests = []

    def answer(request):
        requests.append(request)
        assert (request["Nodes"] is None) != (request["NodeNames"] is None)
        items = (request["Nodes"] or {}).get("items", [])
        names = [name for name in request["NodeNames"] or [] if name == "n2"]
        passed = {"items": [item for item in items if item["metadata"]["name"] == "n2"]}
        if "n0" in json.dumps(request["NodeNames"] if style == "names" else request):
            return 200, {"FailedNodes": {"n0": "no licence"}, "NodeNames": None, "Error": ""}
        return 200, {
            "names": {"nodenames": names},
            "nodes": {"nodes": passed},
            "echoes names": {"Nodes": passed, "NodeNames": request["NodeNames"]},
            "echoes nodes": {"Nodes": passed, "NodeNames": [item["metadata"]["name"] for item in items]},
        }[style]

    with extender(answer) as url:
        async with paused_cluster(extender=url, predicate_timeout=60) as cluster:
            await cluster.register(NODES[:3])
            await submit(cluster, pod("p", "cpus:2.5;mem:1", annotations={"k": "v"}, replicas=2))
            assert await nodes(cluster.client) == {"p-0": "n2", "p-1": None}
            assert "no licence (1)" in (await why_pod(cluster.client, "p-1")).message
    sent = requests[0]["Pod"]
    assert (sent["metadata"]["name"], sent["metadata"]["annotations"]) == ("p-0", {"k": "v"})
    assert sent["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2500m", "memory": "1048576"}


@pytest.mark.parametrize("trusted", [True, False])
async def test_an_extender_may_have_a_private_authority(tmp_path, trusted):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    settings = {"extender_ca": tmp_path / "ca.pem"} if trusted else {}
    with extender(lambda request: (200, {"Nodes": request["Nodes"]}), tls) as url:
        async with paused_cluster(extender=url, predicate_timeout=60, **settings) as cluster:
            await cluster.register(NODES[:1])
            await submit(cluster, pod("p"))
            why = await why_pod(cluster.client, "p")
    assert why.node == "n0" if trusted else "give its authority with --extender-ca" in why.message


async def test_an_extender_that_cannot_be_reached_is_named_with_the_cause():
    with extender(lambda request: (200, {})) as url:
        pass
    async with paused_cluster(extender=url, predicate_timeout=60) as cluster:
        await cluster.register(NODES[:1])
        await submit(cluster, pod("p"))
        message = (await why_pod(cluster.client, "p")).message
    assert f"cannot reach {url.split('/')[2]}" in message
    assert "refused" in message


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((500, {}), "status 500"),
        ((200, {"Error": "no cache"}), "no cache"),
        ((200, [1]), "Expected `object`"),
    ],
)
async def test_an_extenders_failure_is_explained(answer, message):
    with extender(lambda request: answer) as url:
        async with paused_cluster(extender=url, predicate_timeout=60) as cluster:
            await cluster.register(NODES[:1])
            await submit(cluster, pod("p"))
            assert message in (await why_pod(cluster.client, "p")).message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"try_nodes_concurrency": "0"}, "`adaptive` or from 1"),
        ({"try_nodes_concurrency": "many"}, "`adaptive` or from 1"),
        ({"extender": "filter"}, "must be the URL"),
        ({"predicates": ["json:loads"]}, "not an async function"),
        ({"predicates": ["json:nothing"]}, "there is no 'nothing'"),
        ({"predicates": ["missing.py:check"]}, "cannot load"),
        ({"policy": "nonsense"}, "there is no policy 'nonsense'"),
        ({"policy": "json:loads"}, "is not a Policy"),
    ],
)
async def test_bad_settings_are_refused_at_the_start(settings, message):
    with pytest.raises(Refusal, match=message):
        async with run_daemon(Settings(**settings)):
            pass
