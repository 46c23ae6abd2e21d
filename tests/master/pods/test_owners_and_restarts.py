from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from apportion.agents import Client
from apportion.agents.client.pods import delete_pods, list_pods, submit_pods, why_pod
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.daemon.placing import Placing
from apportion.allocator.master.access import Peer
from apportion.allocator.master.master import Master
from apportion.allocator.master.stored import encode
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import (
    PODS,
    AgentSpec,
    AgentTask,
    ForgetTask,
    KillTask,
    RegisterAgents,
    Registration,
    ReportTasks,
    RunTask,
    TaskReport,
)
from apportion.proto.messages.pods import (
    Claim,
    CountPods,
    DeletePods,
    DeleteStorage,
    GetStorage,
    HostPort,
    PodUpdates,
    Storage,
    StorageClass,
    SubmitPods,
    Volume,
    WatchPods,
)
from apportion.proto.messages.queries import Audit
from apportion.proto.messages.tasks import TaskSpec
from support.pods import nodes, pod, states

NODE = AgentSpec("n", Resources.parse("cpus:4;gpus:2"))
CREDENTIALS = "".join(
    f'[principals.{name}]\nsecret = "{name}-secret"\nmay = ["{part}"]\n{roles}\n'
    for name, part, roles in [
        ("ann", "framework", 'roles = ["eng"]'),
        ("bob", "framework", ""),
        ("ops", "operator", ""),
        ("node", "agent", ""),
    ]
)


@asynccontextmanager
async def started(state):
    async with (
        run_daemon(Settings(manual_clock=True, state=str(state))) as daemon,
        Client.over(daemon.entrance.open_trusted("test")) as client,
    ):
        client.heard = []
        for kind in (RunTask, KillTask, ForgetTask):
            client.listen(kind, client.heard.append)
        yield client
        await client.call(Audit())


async def listed(client):
    return [replace(view, reason="") for view in await list_pods(client)]


async def test_pods_bindings_claims_and_endings_outlive_the_daemon(tmp_path):
    storage = Storage((StorageClass("s"),), (Volume("v", 1, "s"),), (Claim("c", 1, storage_class="s"),))
    async with started(tmp_path / "db") as client:
        await client.call(RegisterAgents([Registration(NODE)]))
        held = pod("held", "gpus:0.6", host_ports=(HostPort(80),), claims=("c",))
        waiting = [pod("gang", "cpus:3", gang="g", replicas=2), pod("port", "", host_ports=(HostPort(80),))]
        await submit_pods(
            client, [held, pod("done"), pod("doomed"), pod("unsent"), *waiting], "eng", storage=storage
        )
        await client.advance(1)
        reports = [("held", "running"), ("done", "finished"), ("doomed", "running")]
        await client.call(
            ReportTasks([TaskReport("n", PODS, f"default/{name}", state) for name, state in reports])
        )
        await delete_pods(client, ["doomed"])
        before, stored = await listed(client), await client.call(GetStorage())
        tasks = {
            each.task.task_id: AgentTask(PODS, "eng", each.task)
            for each in client.heard
            if type(each) is RunTask
        }

    async with started(tmp_path / "db") as client:
        assert (await listed(client), await client.call(GetStorage())) == (before, stored)
        stray = AgentTask(PODS, "eng", TaskSpec("default/stray", Resources.parse("cpus:1")))
        brought = (tasks["default/held"], tasks["default/doomed"], stray)
        await client.call(RegisterAgents([Registration(NODE, brought, returning=True)]))
        await submit_pods(client, [pod("second", "gpus:0.6")])
        await client.settle()
        assert [(type(each), getattr(each, "task", each).task_id) for each in client.heard] == [
            (KillTask, "default/doomed"),
            (ForgetTask, "default/stray"),
            (RunTask, "default/unsent"),
            (RunTask, "default/second"),
        ]
        assert [view.gpus for view in await list_pods(client, ids=["held", "second"])] == [(0,), (1,)]
        assert "its gang of 2" in (await why_pod(client, "gang-0")).message
        assert "host port 80/TCP is taken" in (await why_pod(client, "port")).message


async def test_a_daemon_that_stores_nothing_learns_pods_from_their_agents():
    async with started("memory") as client:
        brought = AgentTask(PODS, "eng", TaskSpec("default/old", Resources.parse("cpus:3")))
        await client.call(RegisterAgents([Registration(NODE, (brought,), returning=True)]))
        await submit_pods(client, [pod("new", "cpus:2")])
        await client.settle()
        assert await states(client) == {"old": "running", "new": "pending"}
        await client.call(ReportTasks([TaskReport("n", PODS, "default/old", "finished")]))
        await client.settle()
        assert await nodes(client) == {"old": "n", "new": "n"}


async def test_a_principal_cannot_touch_anothers_pods_or_claims(tmp_path):
    (tmp_path / "principals.toml").write_text(CREDENTIALS)
    async with run_daemon(Settings(manual_clock=True, credentials=tmp_path / "principals.toml")) as daemon:

        def sign_in(name):
            return Client.over(daemon.entrance.open(name, name, f"{name}-secret"))

        async with (
            sign_in("ann") as ann,
            sign_in("bob") as bob,
            sign_in("ops") as ops,
            sign_in("node") as node,
        ):
            overheard = []
            bob.listen(PodUpdates, overheard.append)
            await bob.call(WatchPods())
            await submit_pods(bob, [pod("early", claims=("c",))])
            await submit_pods(ops, [], storage=Storage((StorageClass("s", provisions=True, default=True),)))
            await submit_pods(ann, [pod("a")], "eng/web", storage=Storage(claims=(Claim("c", 1),)))
            await node.call(RegisterAgents([Registration(NODE)]))
            await ops.settle()
            for forbidden in (
                submit_pods(ann, [pod("b")], "ops"),
                submit_pods(ann, [], storage=Storage(volumes=(Volume("v", 1),))),
                submit_pods(node, [pod("b")]),
                submit_pods(bob, [pod("a")]),
                submit_pods(bob, [pod("b", claims=("c",))]),
                delete_pods(bob, ["a"]),
                why_pod(bob, "a"),
                bob.call(DeleteStorage(claims=("c",))),
                list_pods(node),
            ):
                with pytest.raises(Refusal) as refusal:
                    await forbidden
                assert refusal.value.code == "forbidden"
            assert (await states(bob), overheard) == ({"early": "pending"}, [])
            assert "belongs to another principal" in (await why_pod(bob, "early")).message
            assert await bob.call(DeletePods(all=True)) == 1
            assert sum((await bob.call(CountPods())).values()) == 0
            assert await states(ann) == await states(ops) == {"a": "bound"}


@pytest.mark.parametrize(("finished", "expected"), [(False, 0), (True, 5000)])
def test_a_submission_that_a_crash_cuts_short_leaves_nothing(finished, expected):
    settings, peer, stored = Settings(), Peer("test"), {}

    def start():
        return Master(settings.rules(), settings.timeouts(), Placing(settings).options, stored=stored)

    master = start()
    for _ in master.begin(peer, SubmitPods([pod("p", replicas=5000)])):
        stored |= encode(master.take_effects().writes)
        if not finished and len(stored) > 1000:
            break
    stored = {key: value for key, value in stored.items() if value is not None}
    assert start().apply(peer, CountPods())["pending"] == expected
