"""Each row of the page of limits, at its figure and just past it. The figures are read from the page.

Where reaching a figure would take minutes, the test checks that the code has it, and then lowers it.
"""

import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import msgpack
import pytest
import re2
import trio

from apportion.agents import connect, list_pods, submit_pods
from apportion.allocator.cli.cluster import agents as agents_command
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.daemon.config import read_config
from apportion.allocator.testing import paused_cluster
from apportion.bench import files
from apportion.bench.cases import catalog
from apportion.bench.perf import schema, suite
from apportion.bench.runs import saved
from apportion.bench.simulate import fill
from apportion.bench.simulate.trace import Job, Node, Request
from apportion.proto import Refusal, Resources, limits
from apportion.proto.addresses import split_address
from apportion.proto.kube import new_pods, read_manifests
from apportion.proto.kube.documents import yaml_text
from apportion.proto.messages import agents, clock, frameworks, operators, pods, queries
from apportion.proto.messages.session import Heartbeat

PAGE = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"^\| (.+) \| ([0-9].*) \|$", PAGE, re.MULTILINE))
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20}
HELLO = {"type": "hello", "version": 1}
OVER_HTTP = (
    "Seconds for an HTTP body",
    "An HTTP head",
    "An HTTP body",
    "Values in a JSON",
    "Seconds that a write",
)
"""These are in daemon/http/test_connection.py."""


def figure(start):
    (text,) = (text for title, text in ROWS.items() if title.startswith(start))
    number, _, unit = text.replace("10¹²", str(10**12)).replace(",", "").partition(" ")
    return int(number) * UNITS[unit]


@pytest.fixture
def lowered(monkeypatch):
    def lower(row, module, name, to=3):
        assert getattr(module, name) == figure(row)
        monkeypatch.setattr(module, name, to)
        return to

    return lower


def test_every_row_is_tested():
    starts = re.findall(r'"([A-Z`][^"]+)"', Path(__file__).read_text(encoding="utf-8"))
    assert len(ROWS) > 40 and [title for title in ROWS if not title.startswith(tuple(starts))] == []


# Commands, as a client in any language would send them.


def frame(message):
    body = message if isinstance(message, bytes) else msgpack.packb(message)
    return len(body).to_bytes(4) + body


@asynccontextmanager
async def dialled(address):
    async with await trio.open_tcp_stream(*split_address(address)) as stream:
        yield stream


async def exactly(stream, count):
    data = b""
    while len(data) < count and (more := await stream.receive_some(count - len(data))):
        data += more
    return data


async def answer(stream, message=None):
    if message is not None:
        await stream.send_all(frame(message))
    return msgpack.unpackb(await exactly(stream, int.from_bytes(await exactly(stream, 4))))


def agent(resources="cpus:1", **fields):
    return {
        "type": "register_agents",
        "registrations": [{"agent": {"id": "a", "resources": resources} | fields}],
    }


def framework(**fields):
    return {"type": "subscribe", "framework": fields}


def pod(**fields):
    return {"type": "submit_pods", "pods": [{"name": "p"} | fields]}


def weight(role, value):
    return {"type": "set_weights", "weights": {role: value}}


def constrained(*constraints):
    return framework(constraints={"*": [list(constraints)]})


def pattern_of(size):
    spare = re2.compile("[ab]").programsize - 1
    return {"attribute": "a", "test": "matches", "value": f"[ab]{{{size - spare}}}"}


def reserved(labels):
    pairs = {"labels": [{"key": str(number)} for number in range(labels)]}
    reservation = {"type": "STATIC", "role": "r", "labels": pairs}
    return [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "reservations": [reservation]}]


def padded(message, size):
    """Of exactly this many bytes."""
    bare = len(msgpack.packb(message | {"ref": 1, "padding": "x" * (size - 100)})) - (size - 100)
    return message | {"padding": "x" * (size - bare)}


def nested(depth):
    return (
        msgpack.packb({"type": "heartbeat", "ref": 1, "padding": None})[:-1] + b"\x91" * (depth - 1) + b"\xc0"
    )


def crowded(containers):
    rows, rest = divmod(containers - 2, 1000)
    return {"type": "heartbeat", "padding": [[[]] * 999] * rows + [[]] * rest}


COMMANDS = [
    ("A frame", lambda n: padded({"type": "heartbeat"}, n)),
    ("Nesting of msgpack", nested),
    ("Lists and maps", crowded),
    ("Items in a list", lambda n: {"type": "set_allow_list", "hostnames": ["h"] * n}),
    ("Items in a page", lambda n: {"type": "get_agents", "limit": n}),
    ("Characters in an id", lambda n: agent(id="a" * n)),
    ("Characters in an id", lambda n: agent(hostname="a" * n)),
    ("Characters in an id", lambda n: agent("zones:{" + "a" * n + "}")),
    ("Characters in an id", lambda n: framework(name="a" * n)),
    ("Characters in an id", lambda n: weight("a" * n, 2)),
    ("Characters in a pod's", lambda n: pod(name="a" * (n - 1), namespace="n")),
    ("A command", lambda n: agent(labels={"k": "v" * (n - 1)})),
    ("A command", lambda n: agent(attributes={"k": "v" * (n - 1)})),
    ("A command", lambda n: pod(command="x" * (n if n > figure("A command") else n - 1024))),
    ("Role depth", lambda n: weight("/".join("a" * n), 2)),
    ("A scalar", lambda n: agent(f"cpus:{n}")),
    ("A scalar", lambda n: agent(f"mem:{n}")),
    ("A weight", lambda n: weight("a", n)),
    ("A weight", lambda n: weight("a", 1 / n)),
    ("Years", lambda n: pod(max_runtime=n * 365 * 86_400)),
    ("Kinds of resource", lambda n: agent(";".join(f"r{number}:1" for number in range(n)))),
    ("Ranges and set", lambda n: agent(f"ids:[{','.join(f'{2 * i}-{2 * i}' for i in range(n))}]")),
    ("Resource text", lambda n: agent("cpus:1".ljust(n))),
    ("Labels on a reservation", lambda n: agent(reserved(n))),
    ("Roles of a", lambda n: framework(roles=[f"r{number}" for number in range(n)])),
    ("Offer constraints", lambda n: constrained(*[{"attribute": "a", "test": "exists"}] * n)),
    ("RE2", lambda n: constrained(pattern_of(n))),
    ("Alternatives", lambda n: framework(min_allocatable={"*": ["cpus:1"] * n})),
    ("Terms, spreads", lambda n: pod(claims=[f"c{number}" for number in range(n)])),
]


@pytest.mark.parametrize(("row", "command"), COMMANDS, ids=[row for row, _ in COMMANDS])
async def test_a_command(row, command):
    async with run_daemon(Settings(wire_port=0, manual_clock=True)) as daemon:
        for size, allowed in ((figure(row) + 1, False), (figure(row), True)):
            async with dialled(daemon.wire) as stream:
                await answer(stream, HELLO | {"ref": 0})
                message = command(size)
                reply = await answer(stream, message if isinstance(message, bytes) else message | {"ref": 1})
                while reply["type"] not in ("reply", "error"):
                    reply = await answer(stream)
                # A frame that has been read whole may still have a field too many.
                passed = reply["type"] == "reply" or "padding" in reply["message"]
                assert passed == allowed, reply


# Connections.


async def test_the_hello():
    async with run_daemon(Settings(wire_port=0)) as daemon:
        for extra in (0, 1):
            async with dialled(daemon.wire) as stream:
                reply = await answer(stream, padded(HELLO, figure("The `hello`") + extra) | {"ref": 1})
                assert ("oversized" in reply.get("message", "")) == bool(extra)


async def test_connections_and_their_greeting(mock_clock):
    assert Settings().max_connections == figure("Connections on")
    async with (
        run_daemon(Settings(wire_port=0, manual_clock=True, max_connections=2)) as daemon,
        dialled(daemon.wire) as prompt,
        dialled(daemon.wire) as late,
        dialled(daemon.wire) as third,
    ):
        assert "limit of connections" in (await answer(third))["message"]
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(figure("Seconds for the TLS") - 0.01)
        assert (await answer(prompt, HELLO | {"ref": 1}))["type"] == "reply"
        mock_clock.jump(0.02)
        assert "no hello" in (await answer(late))["message"]


async def test_a_client_that_falls_behind():
    assert Settings().max_outbox == figure("Events and offers")
    async with run_daemon(Settings(manual_clock=True, max_outbox=3)) as daemon:
        with daemon.entrance.open_trusted("deaf") as session:
            for behind in range(5):
                await session.send(Heartbeat(), behind)
                await trio.testing.wait_all_tasks_blocked()
                assert session.closed.is_set() == (behind > 3)


async def test_unanswered_commands():
    async with run_daemon(Settings(manual_clock=True)) as daemon:
        with daemon.entrance.open_trusted("eager") as session:
            with trio.testing.assert_no_checkpoints():
                for _ in range(figure("Unanswered commands")):
                    await session.send(Heartbeat())
            with trio.testing.assert_checkpoints():
                await session.send(Heartbeat())


@asynccontextmanager
async def stepped():
    """A follower of the clock, and the outcome of a `settle` that waits for it."""
    outcome = []

    async def settle():
        try:
            outcome.append(await operator.call(clock.Settle()))
        except Refusal as refusal:
            outcome.append(refusal)
        nursery.cancel_scope.cancel()

    async with run_daemon(Settings(manual_clock=True)) as daemon, trio.open_nursery() as nursery:
        operator, follower = map(daemon.entrance.open_trusted, ("operator", "follower"))
        await follower.call(clock.FollowClock())
        nursery.start_soon(settle)
        yield follower, outcome


@pytest.mark.parametrize("extra", [0, 1])
async def test_commands_held_for_a_step(lowered, extra):
    most = lowered("Commands held", limits, "HELD_COMMANDS")
    async with stepped() as (follower, _):
        (step,) = await follower.receive()
        for _ in range(most + extra):
            await follower.send(operators.SetWeights({"a": 2}))
        await follower.send(clock.StepDone(step.number))
    assert ("commands in one step" in (follower.close_reason or "")) == bool(extra)


@pytest.mark.parametrize("extra", [0, 1])
async def test_steps_at_one_instant(lowered, extra):
    most = lowered("Steps of the manual", limits, "STEPS_PER_INSTANT")
    async with stepped() as (follower, outcome):
        for left in reversed(range(most + extra)):
            (step,) = await follower.receive()
            await follower.send(clock.StepDone(step.number, step.now if left else None))
    assert isinstance(outcome[0], Refusal) == bool(extra)


# What the daemon keeps.


async def test_pending_pods_and_storage(lowered):
    most = lowered("Pending pods", limits, "PENDING_PODS")
    assert figure("Storage classes") == figure("Pending pods")
    async with paused_cluster() as cluster:
        classes = [pods.StorageClass(f"c{number}") for number in range(most + 1)]
        await cluster.client.call(
            pods.SubmitPods([pods.Pod("p", replicas=most)], storage=pods.Storage(tuple(classes[1:])))
        )
        for more in (
            pods.SubmitPods([pods.Pod("q")]),
            pods.SubmitPods([], storage=pods.Storage((classes[0],))),
        ):
            with pytest.raises(Refusal, match=f"limit of {most}"):
                await cluster.client.call(more)


async def test_ended_tasks_and_pods(lowered):
    most = lowered("Ended tasks", limits, "ENDED_TASKS")
    async with paused_cluster() as cluster:
        await cluster.add_agents(1)
        for number in range(most + 1):
            await submit_pods(cluster.client, [pods.Pod(str(number), command="sleep 1")])
            await cluster.advance(2)
            assert len(await list_pods(cluster.client)) == min(number + 1, most)
            assert len(await cluster.client.call(queries.GetTasks(ended=True))) == min(number + 1, most)


async def test_unacknowledged_endings(lowered):
    most = lowered("Unacknowledged endings", limits, "UNACKNOWLEDGED_ENDINGS")
    async with paused_cluster() as cluster:
        await cluster.add_agents(1)
        silent = await cluster.add_framework(acknowledge=False)
        for number in range(most + 1):
            await cluster.advance(10)
            task_id = await silent.launch(silent.offers[0], "cpus:1", command="sleep 1")
            await cluster.settle()
            assert (silent.tasks[task_id] == "error") == (number == most)


async def test_removed_frameworks(lowered):
    most = lowered("Removed frameworks", limits, "REMOVED_FRAMEWORKS")
    async with paused_cluster() as cluster:
        ids = [(await cluster.add_framework()).id for _ in range(most + 1)]
        for framework_id in ids:
            await cluster.client.call(operators.RemoveFramework(framework_id))
        with pytest.raises(Refusal, match="removed"):
            await cluster.client.call(frameworks.Subscribe(frameworks.FrameworkSpec(), ids[1]))
        assert await cluster.client.call(frameworks.Subscribe(frameworks.FrameworkSpec(), ids[0])) == ids[0]


async def test_gpus_of_a_node():
    most = figure("GPUs of a node")
    async with paused_cluster() as cluster:
        await cluster.add_agents(1, f"gpus:{most + 1}")
        sizes = {"all": most, "more": 1}
        await submit_pods(
            cluster.client, [pods.Pod(name, Resources.parse(f"gpus:{size}")) for name, size in sizes.items()]
        )
        await cluster.settle()
        assert [each.state for each in await list_pods(cluster.client)] == ["running", "pending"]


async def test_nodes_tried_at_once():
    most = figure("Nodes that slow")
    async with run_daemon(Settings(wire_port=0, try_nodes_concurrency=most)) as daemon, connect(daemon.wire):
        with pytest.raises(Refusal, match=str(most)):
            async with run_daemon(Settings(try_nodes_concurrency=most + 1)):
                pass


# Files and options.


def check(most, attempt):
    attempt(most)
    with pytest.raises(Refusal, match=r"limit|must be from|<= "):
        attempt(most + 1)


@pytest.fixture
def file_of(tmp_path):
    def write(size, start="#", name="file.toml"):
        (path := tmp_path / name).write_text(start.ljust(size))
        path.chmod(0o600)
        return path

    return write


def test_the_configuration(file_of):
    check(figure("Configuration"), lambda n: read_config(file_of(n)))


def test_credentials(file_of):
    async def start(path):
        async with run_daemon(Settings(credentials=path)):
            pass

    principal = '[principals.ann]\nsecret = "secret-of-ann"\nmay = ["agent"]\n#'
    check(figure("Credentials"), lambda n: trio.run(start, file_of(n, principal)))


@pytest.mark.slow
def test_a_trace_or_manifest(file_of):
    check(figure("A trace or"), lambda n: files.read_file(file_of(n)))


@pytest.mark.parametrize("name", ["m.json", "m.yaml"])
def test_nesting(name):
    def read(depth):
        inner = json.loads("[" * (depth - 1) + "]" * (depth - 1))
        read_manifests(
            json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "data": inner}) + "\n#" * (name == "m.yaml"),
            name,
        )

    check(figure("Nesting of JSON"), read)


def test_aliases(lowered):
    most = lowered("Values that a manifest's", yaml_text, "MOST_ALIASED_VALUES")
    check(most, lambda n: read_manifests(f"apiVersion: &a v1\nkind: ConfigMap\nx: [{'*a,' * n}]", "m.yaml"))


def test_workloads(lowered):
    template = "{spec: {containers: [{name: c}]}}"
    job = "--- {{apiVersion: batch/v1, kind: Job, metadata: {{name: j{}}}, spec: {{template: {}}}}}\n"
    most = lowered("Workloads", new_pods, "_MOST_POD_SETS")
    check(most, lambda n: read_manifests("".join(job.format(i, template) for i in range(n)), "m.yaml"))


def test_a_perf_suite(file_of):
    def load(nodes=1, count=1, size=0):
        case = {"description": "d", "requestConfigs": [{"numPods": count}]}
        cluster = {"nodes": [{"count": nodes, "resources": {"cpu": 1}}]}
        text = json.dumps({"cluster": cluster, "scenarios": {"throughput": {"cases": [case]}}})
        suite.Suite(file_of(size, text, "suite.yaml"))

    check(figure("A perf suite"), lambda n: load(size=n))
    assert figure("Nodes of a perf") == schema.MOST_NODES
    check(figure("Nodes of a perf"), lambda n: load(nodes=n))
    check(figure("Nodes of a perf"), lambda n: load(count=n))


def test_benchmarks(file_of):
    check(figure("A benchmark's"), lambda n: catalog.select([f"ExtremeSuppressOffers/{n}Agents/1Frameworks"]))
    sample = (Path(__file__).with_name("released") / "runs-1.json").read_text()
    check(figure("A saved run"), lambda n: saved.load(file_of(n, sample, "runs.json")))


def test_simulators(lowered):
    def connect_agents(count):
        with pytest.raises(Refusal) as refused:
            agents_command.agents(count=count, label=("no value",))
        if "NAME=VALUE" not in str(refused.value):
            raise refused.value

    check(lowered("`agents --count`", agents_command, "_MOST_AGENTS"), connect_agents)
    nodes = [Node.of(agents.AgentSpec("n", Resources.parse("cpus:1")))]
    most = lowered("`agents --count`", fill, "MOST_PODS")
    check(most, lambda n: fill.draw_pods(nodes, [Job("a", Request(1000))], n, seed=0))
