"""The protocol as a client in another language sees it: nothing here uses our codec."""

import math
import random
from contextlib import asynccontextmanager

import msgpack
import pytest
import trio
import trio.testing

from apportion.allocator.daemon import Settings, run_daemon

HELLO = {"type": "hello", "version": 1}


def frame(message):
    body = message if isinstance(message, bytes) else msgpack.packb(message)
    return len(body).to_bytes(4) + body


def agent(resources="cpus:2;mem:512", agent_id="a"):
    return {"type": "register_agents", "registrations": [{"agent": {"id": agent_id, "resources": resources}}]}


class Raw:
    def __init__(self, stream):
        self.stream = stream
        self.events = []
        self._buffer = b""

    async def read(self):
        while len(self._buffer) < 4 + int.from_bytes(self._buffer[:4].ljust(4, b"\0")):
            if not (data := await self.stream.receive_some()):
                return None
            self._buffer += data
        end = 4 + int.from_bytes(self._buffer[:4])
        body, self._buffer = self._buffer[4:end], self._buffer[end:]
        return msgpack.unpackb(body)

    async def call(self, message):
        await self.stream.send_all(frame({**message, "ref": 7}))
        while (answer := await self.read()).get("ref") != 7:
            self.events.append(answer)
        return answer

    async def result(self, kind, **fields):
        answer = await self.call({"type": kind, **fields})
        assert answer["type"] == "reply", answer
        return answer["result"]


@asynccontextmanager
async def serving(**settings):
    opened = []

    async def dial(greet=True):
        raw = Raw(await trio.open_tcp_stream("127.0.0.1", int(daemon.wire.rpartition(":")[2])))
        opened.append(raw)
        if greet:
            assert (await raw.call(HELLO))["result"]["version"] == 1
        return raw

    async with run_daemon(Settings(**{"wire_port": 0, "manual_clock": True, **settings})) as daemon:
        yield dial
        for raw in opened:
            await raw.stream.aclose()


@pytest.fixture
async def dial():
    async with serving() as opener:
        yield opener


async def test_a_task_from_offer_to_ending(dial):
    machine, scheduler = await dial(), await dial()
    await machine.call(agent())
    me = await scheduler.result("subscribe", framework={"name": "raw"})
    await scheduler.result("settle")
    subscribed, offers = scheduler.events
    assert subscribed == {"type": "subscribed", "framework_id": me}
    [offer] = offers["offers"]
    assert (offer["agent"]["id"], offer["resources"]) == ("a", "cpus:2;mem:512")

    task = {"task_id": "t", "resources": "cpus:1", "command": "sleep 1"}
    launch = {"type": "launch", "tasks": [task]}
    await scheduler.result("accept", framework_id=me, offer_ids=[offer["id"]], operations=[launch])
    order = await machine.read()
    assert order == {"type": "run_task", "agent_id": "a", "framework_id": me, "role": "*", "task": task}
    ending = {"agent_id": "a", "framework_id": me, "task_id": "t", "state": "finished"}
    await machine.result("report_tasks", reports=[ending])
    update = await scheduler.read()
    await scheduler.result("acknowledge", framework_id=me, task_id="t", uuid=update["uuid"])
    assert (update["state"], (await machine.read())["type"]) == ("finished", "forget_task")


async def test_only_a_client_that_waits_for_an_answer_gets_signs_of_life(mock_clock):
    async with serving(settle_timeout=1000) as dial:
        follower, waiting, idle = await dial(), await dial(), await dial()
        await follower.result("follow_clock")
        await waiting.stream.send_all(frame({"type": "settle", "ref": 1}))
        step = await follower.read()
        for _ in range(2):
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(4)
        assert await waiting.read() == {"type": "busy"}
        await follower.stream.send_all(frame({"type": "step_done", "number": step["number"]}))
        await idle.result("heartbeat")
        assert idle.events == []


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"type": "explode"}, "unknown message type 'explode'"),
        ({}, "unknown message type"),
        ({"type": "advance"}, "seconds"),
        ({"type": "advance", "seconds": math.inf}, "advance"),
        ({"type": "advance", "seconds": -1}, "advance"),
        ({"type": "settle", "secnds": 1}, "secnds"),
        (HELLO, "cannot be sent here"),
        (agent("cpus:nan"), "not a number"),
        (agent("cpus:inf"), "above the limit"),
        (agent("cpus:1e16"), "above the limit"),
        (agent("cpus:-1"), "negative"),
        (agent("cpus:0.0004"), "rounds to zero"),
        (agent("ports:[9-1]"), "reversed"),
        (agent("cpus(a b):1"), "invalid role name"),
        (agent(7), "registrations[0].agent.resources"),
        (agent(agent_id="x" * 513), "longer than the limit"),
    ],
)
async def test_a_bad_message_is_named_and_the_connection_lives(dial, message, cause):
    raw = await dial()
    answer = await raw.call(message)
    assert answer["type"] == "error" and cause in answer["message"]
    assert (await raw.result("get_summary"))["total"] == {}


async def test_an_exact_zero_is_dropped(dial):
    raw = await dial()
    await raw.call(agent("cpus:1;gpus:0"))
    assert (await raw.result("get_summary"))["total"] == {"cpus": 1}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frame(b"\xc1"), "malformed"),
        (frame(b""), "malformed"),
        (frame([1]), "not a map"),
        (frame(b"\x91" * 5000), "nested too deeply"),
        (frame(b"\xdd\xff\xff\xff\xff"), "malformed"),
        ((2**31).to_bytes(4), "oversized"),
        (frame(HELLO)[:-1], "truncated"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("greeted", [False, True])
async def test_a_bad_frame_costs_only_its_connection(dial, data, cause, greeted):
    bystander, raw = await dial(), await dial(greeted)
    await raw.stream.send_all(data)
    await raw.stream.send_eof()
    assert cause in (await raw.read())["message"]
    assert await raw.read() is None
    assert (await bystander.result("get_clock"))["now"] == 0


@pytest.mark.parametrize(
    ("first", "cause"), [({**HELLO, "version": 2}, "speaks 1"), ({"type": "settle"}, "must be hello")]
)
async def test_the_first_message_must_be_a_hello_of_our_version(dial, first, cause):
    assert cause in (await (await dial(greet=False)).call(first))["message"]


async def test_commands_sent_with_the_hello_and_before_a_half_close_are_answered(dial):
    raw = await dial(greet=False)
    await raw.stream.send_all(
        frame(HELLO) + frame(agent("cpus:1;" * 4000)) + frame({"type": "get_summary", "ref": 1})
    )
    await raw.stream.send_eof()
    assert (await raw.read())["result"]["total"] == {"cpus": 4000}


async def test_mangled_messages_never_stop_the_daemon(dial):
    chance = random.Random(0)
    bystander = await dial()
    originals = [agent("cpus:1;ports:[1-2];s:{a}"), {"type": "subscribe", "framework": {"roles": ["a/b"]}}]
    originals.append({"type": "set_quotas", "quotas": [{"role": "a", "limits": {"cpus": 1.5}}]})
    for _ in range(300):
        body = bytearray(msgpack.packb(chance.choice(originals)))
        body[chance.randrange(len(body))] = chance.randrange(256)
        raw = await dial()
        await raw.stream.send_all(frame(bytes(body)))
        await raw.stream.send_eof()
        while answer := await raw.read():
            assert "internal" not in answer.get("message", "")
        await raw.stream.aclose()
    assert (await bystander.result("get_clock"))["now"] == 0


async def test_a_peer_that_says_no_hello_is_sent_away():
    async with serving(handshake_timeout=0.05) as dial:
        assert "no hello" in (await (await dial(greet=False)).read())["message"]


async def test_a_connection_past_the_limit_is_told_so():
    async with serving(max_connections=1) as dial:
        await dial()
        assert (await (await dial(greet=False)).read())["code"] == "limit"


async def test_a_silent_agent_is_removed_on_the_real_clock():
    async with serving(agent_timeout=0.2) as dial:
        machine, operator = await dial(), await dial()
        await machine.call(agent())
        assert "no heartbeat" in (await machine.read())["message"]
        assert (await operator.result("get_summary"))["counters"]["agents_removed"] == 1


async def test_a_cycle_of_many_offers_is_split_into_frames(dial):
    raw = await dial()
    many = [{"agent": {"id": f"a{n}", "resources": "cpus:1"}} for n in range(2500)]
    await raw.result("register_agents", registrations=many)
    await raw.result("subscribe", framework={})
    await raw.result("settle")
    assert [len(event["offers"]) for event in raw.events[1:]] == [1000, 1000, 500]


async def test_a_browser_on_the_wrong_port_is_told_so(dial):
    stream = (await dial(greet=False)).stream
    await stream.send_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    answer = b"".join([data async for data in stream])
    assert answer.startswith(b"HTTP/1.1 400") and b"msgpack port" in answer
