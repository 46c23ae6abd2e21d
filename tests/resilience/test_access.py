"""A daemon with credentials and TLS, as its users meet it on both ports."""

import json
import ssl
from base64 import b64encode
from contextlib import asynccontextmanager, contextmanager

import httpx
import pytest
import trio
import trustme

from apportion.agents import SimulatedAgents, connect, identical_agents
from apportion.proto.addresses import split_address
from apportion.proto.errors import Refusal
from apportion.proto.frames import pack
from apportion.proto.messages import agents, frameworks, operators, pods, queries
from apportion.proto.messages.clock import Advance
from apportion.proto.messages.operations import Launch, Reserve
from apportion.proto.messages.session import Hello
from apportion.proto.messages.tasks import TaskSpec
from apportion.proto.messages.why import Why
from apportion.proto.resources import Kind, Reservation, Resources
from support.processes import daemon, run

ACCOUNTS = {
    "alice": 'may = ["framework"]\nroles = ["eng"]',
    "bob": 'may = ["framework"]\nroles = ["eng", "ops"]',
    "fleet": 'may = ["agent"]',
    "other-fleet": 'may = ["agent"]',
    "eng-lead": 'may = ["operator"]\nroles = ["eng"]',
    "root": 'may = ["operator"]',
}
MARK = "s3cr3t"
SMALL = Resources.parse("cpus:1;mem:64")


def secret_of(name):
    return f"{MARK}-of-{name}"


class Guarded:
    def __init__(self, served, tls):
        self.served, self.tls = served, tls

    def wire(self, name, secret=None):
        return connect(self.served.wire, principal=name, secret=secret or secret_of(name), tls=self.tls)

    def http(self, name, secret=None):
        auth = (name, secret or secret_of(name)) if name else None
        url = f"https://{self.served.http}"
        return httpx.AsyncClient(base_url=url, auth=auth, verify=self.tls, trust_env=False, timeout=60)

    @asynccontextmanager
    async def in_use(self):
        """Alice has a task, a pod and an offer on the fleet's agents."""
        async with self.wire("fleet") as fleet, self.wire("alice") as alice, self.wire("root") as self.root:
            await SimulatedAgents(identical_agents(2, "cpus:4;mem:1024")).join(fleet)
            await alice.call(pods.SubmitPods([pods.Pod("hers", SMALL)], "eng"))
            await self.root.settle()
            self.framework = await alice.subscribe("hers", "eng/ci")
            await self.root.settle()
            first, _ = await self.framework.wait_for_offers(2)
            self.task_id = await self.framework.launch(first, SMALL)
            yield alice
            await self.framework.teardown()

    async def state(self):
        asked = queries.GetAgents(), queries.GetTasks(), queries.GetWeights(), pods.GetPods()
        return [await self.root.call(query) for query in asked]


@pytest.fixture
def guarded(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    tables = (
        f'[principals.{name}]\nsecret = "{secret_of(name)}"\n{rest}\n' for name, rest in ACCOUNTS.items()
    )
    (tmp_path / "credentials.toml").write_text("".join(tables))
    (tmp_path / "output").mkdir()
    options = ["--credentials", tmp_path / "credentials.toml", "--tls-cert", tmp_path / "tls.pem"]
    options += ["--manual-clock", "--log-level", "debug", "--record", tmp_path / "output/trace"]
    with daemon(*options, state=tmp_path / "output/state.db") as served:
        yield Guarded(served, tls)


@contextmanager
def refused(*codes):
    with pytest.raises(Refusal) as caught:
        yield
    assert caught.value.code in codes, caught.value


def subscription(role, framework_id=None):
    info = {"user": "", "name": "http", "roles": [role], "capabilities": [{"type": "MULTI_ROLE"}]}
    identity = {"value": framework_id}
    call = {
        "type": "SUBSCRIBE",
        "subscribe": {"framework_info": info | ({"id": identity} if framework_id else {})},
    }
    return call | ({"framework_id": identity} if framework_id else {})


async def error_event(http, call):
    """As in Mesos, a subscription that is turned down gets a stream of one event."""
    response = await http.post("/api/v1/scheduler", json=call)
    return json.loads(response.text.partition("\n")[2])["error"]["message"]


READ_PATHS = ("/roles", "/tasks", "/state", "/metrics", "/metrics/snapshot", "/dashboard/overview")


async def test_strangers_get_nothing_on_either_port(guarded):
    for name, secret in (("", None), ("alice", "wrong"), ("nobody", secret_of("alice"))):
        with refused("unauthenticated"):
            async with guarded.wire(name, secret):
                pass
        async with guarded.http(name, secret) as http:
            responses = [await http.get(path) for path in READ_PATHS]
            responses.append(await http.post("/api/v1", json={"type": "GET_STATE"}))
            responses.append(await http.post("/api/v1/scheduler", json=subscription("eng")))
            responses.append(await http.post("/clock", json={"advance": 1}))
        for response in responses:
            assert response.status_code == 401, response.url
            assert response.headers["www-authenticate"].startswith("Basic")

    with pytest.raises(Refusal, match="need TLS"):
        async with connect(guarded.served.wire):
            pass
    with pytest.raises(Refusal, match="not trusted"):
        async with connect(guarded.served.wire, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)):
            pass
    async with httpx.AsyncClient(trust_env=False) as plain:
        with pytest.raises(httpx.TransportError):
            await plain.get(f"http://{guarded.served.http}/health")
    async with guarded.http("root") as http:
        assert [(await http.get(path)).status_code for path in READ_PATHS] == [200] * len(READ_PATHS)


async def test_a_principal_keeps_to_its_part_and_its_roles(guarded):
    for_ops = Resources.of([(Kind("cpus", reservations=(Reservation("ops", True),)), 1000)])
    newcomer = agents.RegisterAgents([agents.Registration(agents.AgentSpec("new", SMALL))])
    async with guarded.in_use():
        before = await guarded.state()
        forbidden = {
            "alice": [
                frameworks.Subscribe(frameworks.FrameworkSpec(roles=("ops",))),
                frameworks.Subscribe(frameworks.FrameworkSpec(roles=("engine",))),
                frameworks.Subscribe(frameworks.FrameworkSpec()),
                pods.SubmitPods([pods.Pod("p", SMALL)], "ops"),
                pods.SubmitPods([], "eng", storage=pods.Storage(volumes=(pods.Volume("v", 1),))),
                operators.SetWeights({"eng": 9}),
                queries.GetTasks(),
                newcomer,
                Advance(1),
            ],
            "fleet": [
                frameworks.Subscribe(frameworks.FrameworkSpec()),
                pods.SubmitPods([pods.Pod("p", SMALL)]),
                pods.GetPods(),
                operators.RemoveAgent("agent-00000"),
                Why("hers"),
            ],
            "eng-lead": [
                operators.SetWeights({"eng": 2, "ops": 0.1}),
                operators.SetQuotas([operators.Quota("ops", limits={"cpus": 0})]),
                operators.Operate("agent-00001", Reserve(for_ops)),
                operators.SetAllowList([]),
                operators.DrainAgent("agent-00000"),
            ],
            "root": [frameworks.Subscribe(frameworks.FrameworkSpec()), newcomer],
        }
        for name, commands in forbidden.items():
            async with guarded.wire(name) as client:
                for command in commands:
                    with refused("forbidden"):
                        await client.call(command)
        with refused("forbidden"):
            await guarded.framework.update(roles=["eng", "ops"])
        async with guarded.http("alice") as http:
            assert "may not use role 'ops'" in await error_event(http, subscription("ops"))
            weights = {
                "type": "UPDATE_WEIGHTS",
                "update_weights": {"weight_infos": [{"role": "eng", "weight": 9}]},
            }
            assert (await http.post("/api/v1", json=weights)).status_code == 403
            for path in READ_PATHS:
                assert (await http.get(path)).status_code == 403, path
        assert await guarded.state() == before
        async with guarded.wire("eng-lead") as lead:
            await lead.set_weights({"eng/ci": 2})


async def test_nobody_touches_what_is_anothers(guarded):
    async with guarded.in_use(), guarded.wire("bob") as bob, guarded.wire("other-fleet") as intruder:
        his = await bob.subscribe("his", "eng/ci", suppressed_roles=["eng/ci"])
        hers, task_id, offer = guarded.framework.id, guarded.task_id, guarded.framework.offers[0]
        before = await guarded.state()
        for command in (
            frameworks.Subscribe(frameworks.FrameworkSpec(roles=("eng",)), hers),
            frameworks.Kill(hers, task_id),
            frameworks.Decline(hers, [offer.id]),
            frameworks.Teardown(hers),
            Why(hers),
            pods.DeletePods(("hers",)),
            pods.WhyPod("default/hers"),
            pods.SubmitPods([pods.Pod("hers", SMALL)], "eng"),
        ):
            with refused("forbidden", "conflict", "unknown"):
                await bob.call(command)
        assert await bob.call(pods.GetPods()) == []
        assert await bob.call(pods.DeletePods(all=True)) == 0
        await his.decline(offer)
        await his.accept(offer, [Launch([TaskSpec("stolen", SMALL, "sleep 1")])])
        await his.kill(task_id)
        assert his.tasks == {"stolen": "lost", task_id: "lost"}

        spec = agents.AgentSpec("agent-00000", SMALL)
        reports = [
            agents.TaskReport(agent, hers, task_id, "failed") for agent in ("agent-00000", "agent-00001")
        ]
        for command in (
            agents.RegisterAgents([agents.Registration(spec, (), True)]),
            agents.UpdateAgent(spec),
            agents.UnregisterAgents([spec.id]),
            agents.ReportTasks(reports),
        ):
            with refused("forbidden"):
                await intruder.call(command)

        async with guarded.http("bob") as http:
            assert "another principal" in await error_event(http, subscription("eng", hers))
        async with (
            guarded.http("alice") as http,
            http.stream("POST", "/api/v1/scheduler", json=subscription("eng")) as stream,
            guarded.http("bob") as thief,
        ):
            records = stream.aiter_bytes()
            subscribed, _ = json.JSONDecoder().raw_decode((await anext(records)).decode().partition("\n")[2])
            teardown = {"type": "TEARDOWN", "framework_id": subscribed["subscribed"]["framework_id"]}
            headers = {"Mesos-Stream-Id": stream.headers["mesos-stream-id"]}
            assert (await thief.post("/api/v1/scheduler", json=teardown, headers=headers)).status_code == 403
            assert (await http.post("/api/v1/scheduler", json=teardown, headers=headers)).status_code == 202
        assert await guarded.state() == before and not guarded.framework.ended


async def test_secrets_appear_nowhere(guarded, tmp_path):
    seen = []
    async with guarded.in_use() as alice:
        # A secret in the wrong place, of the wrong type, or sent at the wrong time.
        for hello in (
            Hello(1, secret_of("alice"), "alice"),
            Hello(1, "alice", [MARK]),
            Hello(2, "alice", MARK),
        ):
            host, port = split_address(guarded.served.wire)
            stream = await trio.open_ssl_over_tcp_stream(
                host, port, ssl_context=guarded.tls, https_compatible=True
            )
            async with stream:
                await stream.send_all(pack(hello, 1))
                seen.append(await stream.receive_some())
        with pytest.raises(Refusal) as again:
            await alice.call(Hello(1, "alice", secret_of("alice")))
        seen.append(str(again.value).encode())
        for name, secret in (("root", None), ("alice", None), (MARK, MARK)):
            async with guarded.http(name, secret) as http:
                for path in (*READ_PATHS, "/", "/flags", "/absent"):
                    seen.append((await http.get(path)).content)
                for call in ("GET_STATE", "GET_FLAGS", "GET_METRICS", "GET_MASTER"):
                    seen.append((await http.post("/api/v1", json={"type": call})).content)
    guarded.served.process.terminate()
    assert guarded.served.finish() == 0
    seen += (line.encode() for line in guarded.served.lines)
    seen += (path.read_bytes() for path in (tmp_path / "output").iterdir())
    everything = b"\n".join(seen)
    assert b"alice" in everything
    for form in (MARK.encode(), *(b64encode(f"{name}:{secret_of(name)}".encode()) for name in ACCOUNTS)):
        assert form not in everything


def test_listening_beyond_loopback_needs_credentials():
    ended = run("serve", "--host", "0.0.0.0", "--wire-port", 0, "--state", "memory")
    assert ended.returncode == 1
    assert "--credentials" in ended.stderr and "listening" not in ended.stderr
