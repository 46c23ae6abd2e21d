"""A paused cluster behind its HTTP port, and a bare Mesos client for it."""

import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest
import trio
from google.protobuf import json_format

from apportion.allocator.testing import paused_cluster
from apportion.proto.addresses import split_address
from apportion.proto.mesos.protobuf import message_class

IDLE_SECONDS = 0.05
"""How long a mock clock lets bytes cross loopback before it jumps to the next timeout."""
SCHEDULER = "/api/v1/scheduler"
in_both_encodings = pytest.mark.parametrize("protobuf", [False, True], ids=["json", "protobuf"])
PROTOBUF = {"Content-Type": "application/x-protobuf", "Accept": "application/x-protobuf"}


def to_protobuf(document, type):
    document = json.loads(json.dumps(document))
    message = json_format.ParseDict(document, message_class(type)(), ignore_unknown_fields=True)
    return message.SerializePartialToString()


def from_protobuf(data, type):
    """As strictly as Java's parser. The result is spelt as JSON is, but that 64-bit numbers are strings."""
    message = message_class(type).FromString(data)
    assert message.FindInitializationErrors() == []
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


def content(call, type, protobuf, headers=()):
    """The arguments with which httpx sends a call."""
    if protobuf:
        return {"content": to_protobuf(call, type), "headers": PROTOBUF | dict(headers)}
    return {"json": call, "headers": dict(headers)}


def value(text):
    return {"value": text}


def scalar(name, amount, **more):
    return {"name": name, "type": "SCALAR", "scalar": value(amount), **more}


def task(task_id, command="sleep 5", cpus=1, **more):
    resources = [scalar("cpus", cpus), scalar("mem", 64)]
    return {
        "name": task_id,
        "task_id": value(task_id),
        "command": value(command),
        "resources": resources,
        **more,
    }


def launch(*tasks):
    return {"type": "LAUNCH", "launch": {"task_infos": tasks}}


def capable(*names):
    return [{"type": name} for name in names]


def subscribe_call(body=(), **info):
    return {
        "type": "SUBSCRIBE",
        "subscribe": {"framework_info": {"user": "u", "name": "f", **info}, **dict(body)},
    }


def raw_post(path, call, *headers):
    body = json.dumps(call).encode()
    head = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*head, f"Content-Length: {len(body)}", "", ""]).encode() + body


async def read_to_end(stream):
    received = b""
    try:
        while data := await stream.receive_some():
            received += data
    except trio.BrokenResourceError:
        pass
    return received


class Records:
    def __init__(self, response, type):
        self.response, self.type = response, type
        self.protobuf = response.headers["Content-Type"] == PROTOBUF["Accept"]
        self.chunks = response.aiter_raw()
        self._unread = b""

    async def next(self):
        """The next event, or None at the end of the stream."""
        while True:
            size, newline, rest = self._unread.partition(b"\n")
            if newline and len(rest) >= int(size):
                text, self._unread = rest[: int(size)], rest[int(size) :]
                if self.protobuf:
                    return from_protobuf(text, self.type)
                assert text.isascii() and b"\n" not in text
                return json.loads(text)
            if (chunk := await anext(self.chunks, None)) is None:
                assert not self._unread
                return None
            self._unread += chunk

    async def rest(self):
        events = []
        while event := await self.next():
            events.append(event)
        return [event for event in events if event["type"] != "HEARTBEAT"]

    async def until(self, kind):
        """The body of the next event of this type."""
        while (event := await self.next())["type"] != kind:
            pass
        return event[kind.lower()]


class Scheduler(Records):
    def __init__(self, http, response, auth):
        super().__init__(response, "SchedulerEvent")
        self.http, self.auth = http, auth
        self.stream_id = response.headers["Mesos-Stream-Id"]
        self.id = None

    async def post(self, kind, **body):
        call = {"type": kind, "framework_id": value(self.id), kind.lower(): body}
        sent = content(call, "SchedulerCall", self.protobuf, {"Mesos-Stream-Id": self.stream_id})
        return await self.http.post(SCHEDULER, **sent, auth=self.auth)

    async def call(self, kind, **body):
        response = await self.post(kind, **body)
        assert response.status_code == 202, response.text

    async def events(self, kind=None):
        """All that has been sent so far. The answer to a reconciliation marks where that ends."""
        await self.call("RECONCILE", tasks=[{"task_id": value("marker")}])
        events = []
        while (event := await self.next()).get("update", {}).get("status", {}).get("task_id") != value(
            "marker"
        ):
            if event["type"] != "HEARTBEAT":
                events.append(event)
        return [event[kind.lower()] for event in events if event["type"] == kind] if kind else events

    async def offers(self):
        return [offer for event in await self.events("OFFERS") for offer in event["offers"]]

    async def updates(self):
        """Acknowledges them too."""
        statuses = [update["status"] for update in await self.events("UPDATE")]
        for status in statuses:
            if "uuid" in status:
                await self.call(
                    "ACKNOWLEDGE", **{key: status[key] for key in ("agent_id", "task_id", "uuid")}
                )
        return statuses

    async def states(self):
        return {status["task_id"]["value"]: status["state"] for status in await self.updates()}

    async def accept(self, offer, *operations, refuse_seconds=0):
        filters = {"refuse_seconds": refuse_seconds}
        await self.call("ACCEPT", offer_ids=[offer["id"]], operations=operations, filters=filters)


class Mesos:
    def __init__(self, cluster, http, stack, protobuf):
        self.cluster, self.http, self._stack, self.protobuf = cluster, http, stack, protobuf

    async def open_stream(self, call, auth=None):
        scheduler = Scheduler(self.http, await self._stream(SCHEDULER, call, "SchedulerCall", auth), auth)
        self._stack.push_async_callback(scheduler.chunks.aclose)
        return scheduler

    async def watch(self):
        changes = Records(
            await self._stream("/api/v1", {"type": "SUBSCRIBE"}, "OperatorCall"), "OperatorEvent"
        )
        self._stack.push_async_callback(changes.chunks.aclose)
        return changes

    async def _stream(self, path, call, type, auth=None):
        request = self.http.build_request("POST", path, **content(call, type, self.protobuf))
        response = await self.http.send(request, stream=True, auth=auth)
        self._stack.push_async_callback(response.aclose)
        assert response.status_code == 200, await response.aread()
        return response

    async def subscribe(self, body=(), auth=None, **info):
        scheduler = await self.open_stream(subscribe_call(body, **info), auth)
        scheduler.subscribed = (await scheduler.next())["subscribed"]
        scheduler.id = scheduler.subscribed["framework_id"]["value"]
        return scheduler

    async def offered(self, resources="cpus:4;mem:4096", **info):
        """A framework, and its offer of one new agent."""
        await self.cluster.add_agents(1, resources)
        scheduler = await self.subscribe(**info)
        await self.cluster.settle()
        [offer] = await scheduler.offers()
        return scheduler, offer

    async def post(self, kind, **body):
        call = {"type": kind, kind.lower(): body}
        return await self.http.post("/api/v1", **content(call, "OperatorCall", self.protobuf))

    async def fault(self, name, **fields):
        response = await self.http.post(f"/faults/{name}", json=fields)
        assert response.status_code == 200, response.text

    async def change(self, kind, status=200, **body):
        response = await self.post(kind, **body)
        assert response.status_code == status, response.text
        return response.text

    async def ask(self, kind):
        response = (await self.post(kind)).raise_for_status()
        answer = from_protobuf(response.content, "OperatorResponse") if self.protobuf else response.json()
        assert answer["type"] == kind
        return answer[kind.lower()]

    async def get(self, path):
        response = await self.http.get(path)
        assert response.status_code == 200, response.text
        assert response.headers["Content-Type"] == "application/json"
        return response.json()

    async def connect(self):
        return await self._stack.enter_async_context(
            await trio.open_tcp_stream(*split_address(self.cluster.daemon.http))
        )

    async def until_disconnected(self, framework_id):
        """The daemon learns of a closed socket in its own time, so ask until it has."""
        call = {"type": "REVIVE", "framework_id": value(framework_id)}
        while "Mesos-Stream-Id" in (response := await self.http.post(SCHEDULER, json=call)).text:
            pass
        return response


@asynccontextmanager
async def served(verify=False, protobuf=False, **settings):
    scheme = "https" if verify else "http"
    async with (
        paused_cluster(port=0, **settings) as cluster,
        httpx.AsyncClient(
            base_url=f"{scheme}://{cluster.daemon.http}", verify=verify, trust_env=False, timeout=60
        ) as http,
        AsyncExitStack() as stack,
    ):
        yield Mesos(cluster, http, stack, protobuf)
