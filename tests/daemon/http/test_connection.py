"""Whatever a peer does costs its own connection, and nothing else."""

import json
import random
import socket

import pytest
import trio

from apportion.proto import Resources, limits
from apportion.proto.messages.agents import AgentSpec
from support.mesos import (
    IDLE_SECONDS,
    PROTOBUF,
    SCHEDULER,
    from_protobuf,
    raw_post,
    read_to_end,
    served,
    subscribe_call,
    value,
)
from support.mesos_calls import CALLS, FRAMEWORK, SCHEDULER_BODIES, mutated

JSON = {"Content-Type": "application/json"}
POST = b"POST /api/v1 HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
UPGRADE = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade, close\r\n"


async def read_until(stream, mark):
    received = b""
    while mark not in received:
        data = await stream.receive_some(256)
        assert data, received
        received += data
    return received


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x00\xff nonsense\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nX: " + b"x" * 20_000, b"431"),
        (POST + b"Content-Length: -1\r\n\r\n", b"400"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", b"400"),
        (UPGRADE + b"Upgrade: h2c\r\nHTTP2-Settings: \xff!\r\n\r\n", b"200"),
        (UPGRADE + b"Upgrade: websocket\r\nSec-WebSocket-Protocol: \xff\r\n\r\n", b"200"),
        (b"HEAD /version HTTP/1.0\r\n\r\n", b"200"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"404"),
        (b"GET /health HTTP/1.0\r\n\r\n", b"200"),
    ],
    ids=lambda each: repr(each[-24:]),
)
async def test_odd_requests_end_their_own_connection(sent, status):
    async with served() as mesos:
        scheduler = await mesos.subscribe()
        stream = await mesos.connect()
        await stream.send_all(sent)
        await stream.send_eof()
        assert (await read_to_end(stream))[9:12] == status
        assert await scheduler.events() == []


async def test_bad_bodies_name_their_fault():
    async with served() as mesos:
        for body, status, cause in [
            (b"", 400, "not valid JSON"),
            (b'{"type": "GET_HEALTH"', 400, "not valid JSON"),
            (b'{"type": "\xff"}', 400, "not valid JSON"),
            (b"[]", 400, "must be a JSON object"),
            (b"[" * 100_000, 400, "nested deeper"),
            (b'\xef\xbb\xbf{"type": "GET_HEALTH"}\r\n', 200, "healthy"),
        ]:
            response = await mesos.http.post("/api/v1", content=body, headers=JSON)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert (await mesos.http.post("/api/v1", content=b"{}")).status_code == 400
        assert (await mesos.http.post("/api/v1", data={"type": "GET_HEALTH"})).status_code == 415


async def test_fuzzed_calls_are_answered_and_leave_a_state_that_can_be_read():
    chance = random.Random(1)
    async with served() as mesos:
        await mesos.cluster.register([AgentSpec("a", Resources.parse("cpus:4;mem:4096;ports:[80-90]"))])
        scheduler = await mesos.subscribe(**FRAMEWORK["framework_info"])
        headers = JSON | {"Mesos-Stream-Id": scheduler.stream_id}
        for _ in range(200):
            call = chance.choice(CALLS[1:])
            field = call["type"].lower()
            body = json.dumps(call | {field: mutated(call[field], chance)})
            path = SCHEDULER if call["type"] in SCHEDULER_BODIES else "/api/v1"
            response = await mesos.http.post(path, content=body, headers=headers)
            assert response.status_code in (200, 202, 400, 409), (body, response.text)
            if response.is_success:
                await mesos.cluster.advance(1)
                await mesos.get("/state")
                from_protobuf(
                    (await mesos.http.post("/api/v1", content=b"\x08\x09", headers=PROTOBUF)).content,
                    "OperatorResponse",
                )
        for kind in ("STATE", "ROLES", "QUOTA", "MAINTENANCE_SCHEDULE", "MAINTENANCE_STATUS", "METRICS"):
            assert await mesos.ask(f"GET_{kind}")


async def test_an_oversized_body_is_refused_before_it_is_sent_or_once_it_grows_too_large():
    async def endless():
        for _ in range(limits.BODY_BYTES // 2**20 + 1):
            yield b" " * 2**20

    async with served() as mesos:
        stream = await mesos.connect()
        await stream.send_all(POST + b"Content-Length: 99999999999\r\n\r\n")
        assert b"413" in await read_until(stream, b"limit")
        assert (await mesos.http.post("/api/v1", content=endless(), headers=JSON)).status_code == 413


async def test_a_body_that_no_route_reads_leaves_the_connection_usable():
    async with served() as mesos:
        stream = await mesos.connect()
        await stream.send_all(
            raw_post("/nowhere", ["x" * 2**21]) + raw_post("/api/v1", {"type": "GET_HEALTH"})
        )
        assert b"404" in await read_until(stream, b"healthy")


async def test_only_a_connection_that_was_let_in_may_idle(mock_clock):
    async with served() as mesos:
        admitted, stranger, silent, slow_head, slow_body = [await mesos.connect() for _ in range(5)]
        await admitted.send_all(raw_post("/api/v1", {"type": "GET_HEALTH"}))
        await read_until(admitted, b"healthy")
        await stranger.send_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await slow_head.send_all(POST)
        await slow_body.send_all(POST + b"Content-Length: 10\r\n\r\n{")
        mock_clock.autojump_threshold = IDLE_SECONDS
        ends = [(await read_to_end(stream))[9:12] for stream in (stranger, silent, slow_head, slow_body)]
        assert ends == [b"200", b"", b"", b"408"]
        await admitted.send_all(raw_post("/api/v1", {"type": "GET_VERSION"}))
        await read_until(admitted, b"version_info")


@pytest.mark.parametrize("piece", [100, 20_000])
async def test_a_head_may_be_as_long_as_its_limit_however_it_arrives(piece):
    async with served() as mesos:
        for size, status in [(limits.HEAD_BYTES, b"200"), (limits.HEAD_BYTES + 1, b"431"), (17_000, b"431")]:
            head = b"GET /health HTTP/1.1\r\nHost: localhost\r\nX: ".ljust(size - 4, b"x") + b"\r\n\r\n"
            stream = await mesos.connect()
            for start in range(0, size, piece):
                await stream.send_all(head[start : start + piece])
            assert (await read_until(stream, b"\r\n\r\n"))[9:12] == status


def health_check(padding):
    return b'{"type":"GET_HEALTH","padding":%b}' % padding


def padded_protobuf(size):
    """GET_HEALTH, and a field that nobody knows. Its length takes four bytes."""
    length = size - 7
    return (
        b"\x08\x01\x12"
        + bytes([length & 127 | 128, length >> 7 & 127 | 128, length >> 14 & 127 | 128, length >> 21])
        + bytes(length)
    )


def zeros(count):
    return b"[" + b"0," * (count - 1) + b"0]"


def many_values(count):
    lists, rest = divmod(count - 3, 50_001)
    return health_check(b"[" + (zeros(50_000) + b",") * lists + zeros(rest) + b"]")


@pytest.mark.parametrize(
    ("body", "limit", "headers", "status"),
    [
        (lambda size: health_check(b"0").ljust(size), limits.BODY_BYTES, JSON, 413),
        (padded_protobuf, 4 * 2**20, PROTOBUF, 413),
        (lambda depth: health_check(b"[" * (depth - 1) + b"]" * (depth - 1)), limits.NESTING, JSON, 400),
        (lambda count: health_check(zeros(count)), limits.LIST_ITEMS, JSON, 400),
        (many_values, 2_000_000, JSON, 400),
    ],
    ids=["json bytes", "protobuf bytes", "nesting", "items", "values"],
)
async def test_a_body_may_reach_each_limit_but_not_pass_it(body, limit, headers, status):
    async with served() as mesos:
        under, over = [
            await mesos.http.post("/api/v1", content=body(size), headers=headers)
            for size in (limit, limit + 1)
        ]
        assert (under.status_code, over.status_code) == (200, status)
        assert f"limit of {limit}" in over.text


async def test_a_body_earns_time_as_it_arrives(mock_clock):
    """Each 64 KiB earns a second, so this one may pause for longer than the handshake timeout."""
    async with served() as mesos:
        steady, stalled = await mesos.connect(), await mesos.connect()
        request = raw_post("/api/v1", {"type": "GET_HEALTH", "padding": "x" * 2**22})
        await steady.send_all(request[:-1])
        await stalled.send_all(request[:200])
        mock_clock.autojump_threshold = IDLE_SECONDS
        assert b"408" in await read_until(stalled, b"too slowly")
        await steady.send_all(request[-1:])
        await read_until(steady, b"healthy")


async def test_a_client_that_asks_first_is_told_to_go_on():
    async with served() as mesos:
        head, _, body = raw_post("/api/v1", {"type": "GET_HEALTH"}, "Expect: 100-continue").partition(b"{")
        stream = await mesos.connect()
        await stream.send_all(head)
        await read_until(stream, b"HTTP/1.1 100")
        await stream.send_all(b"{" + body)
        await read_until(stream, b"healthy")


async def test_one_connection_too_many_gets_503():
    async with served(max_connections=2) as mesos:
        statuses = []
        for _ in range(3):
            stream = await mesos.connect()
            await stream.send_all(raw_post("/api/v1", {"type": "GET_HEALTH"}))
            statuses.append((await read_until(stream, b"\r\n\r\n"))[9:12])
        assert statuses == [b"200", b"200", b"503"]


async def subscribe_and_stop_reading(mesos):
    """Each cycle offers it 3 MB, and takes back the offers of the last."""
    await mesos.cluster.add_agents(30, attributes={"padding": "x" * 100_000})
    stream = await mesos.connect()
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    await stream.send_all(raw_post(SCHEDULER, subscribe_call(id=value("deaf"), failover_timeout=1e9)))
    await read_until(stream, b"SUBSCRIBED")
    return stream


@pytest.mark.parametrize("limit", ["outbox", "stall"])
async def test_a_subscriber_that_stops_reading_is_evicted(limit, monkeypatch):
    if limit == "stall":
        monkeypatch.setattr(limits, "STALL_SECONDS", 0.5)
    async with served(offer_timeout=0.5, **({"max_outbox": 100} if limit == "outbox" else {})) as mesos:
        stream = await subscribe_and_stop_reading(mesos)
        with trio.fail_after(30):
            while (await mesos.get("/frameworks"))["frameworks"][0]["connected"]:
                await mesos.cluster.advance(1)
            assert not (await read_to_end(stream)).endswith(b"\r\n0\r\n\r\n")
        monkeypatch.undo()
        healthy = await mesos.subscribe()
        await mesos.cluster.settle()
        assert len(await healthy.offers()) == 30


async def test_the_daemon_stops_under_a_blocked_write():
    with trio.fail_after(30):
        async with served(offer_timeout=0.5) as mesos:
            duplicate = (await subscribe_and_stop_reading(mesos)).socket.dup()
            await mesos.cluster.advance(5)
    with duplicate:
        assert await duplicate.recv(1)
