"""A scene for the bystander benchmark: the bodies and frames that take longest to decode."""

import httpx
import msgpack
import msgspec
import trio

from apportion.bench.cases.bystander import Stage, case
from apportion.bench.cases.bystander_offers import part
from apportion.proto import limits
from apportion.proto.addresses import split_address
from apportion.proto.frames import pack
from apportion.proto.messages.session import PROTOCOL_VERSION, Busy, Hello


@case()
async def large_bodies(stage: Stage, percent: int) -> None:
    """Most are refused, but only once they have been read."""
    count = part(limits.LIST_ITEMS - 1, percent)
    weights = [{"role": f"role-{number}", "weight": 2} for number in range(count)]
    container = {"name": "main", "resources": {"requests": {"cpu": "1"}}}
    manifests = [
        {"kind": "Pod", "metadata": {"name": f"pod-{number}"}, "spec": {"containers": [container]}}
        for number in range(count)
    ]
    async with httpx.AsyncClient(
        base_url=f"http://{stage.daemon.http}",
        headers={"Content-Type": "application/json"},
        trust_env=False,
        timeout=None,
    ) as http:
        for method, route, note, document in (
            ("PUT", "/weights", "weights", weights),
            ("POST", "/api/v1", "a million objects", [[{"a": "b"}] * count] * 10),
            ("POST", "/api/v1", "two million lists", [[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]] * count),
            ("POST", "/pods", "five million objects", [[{}] * count] * 50),
            ("POST", "/pods", "manifests", {"kind": "List", "items": manifests}),
        ):
            body = msgspec.json.encode(document)
            async with stage.watching(f"{method} {route}, {note}"):
                await http.request(method, route, content=body)

    body = msgpack.packb({"type": "heartbeat", "ref": 2, "padding": [[{}] * count] * 160})
    async with await trio.open_tcp_stream(*split_address(stage.daemon.wire)) as stream:
        await stream.send_all(pack(Hello(PROTOCOL_VERSION), 1))
        await stream.receive_some()
        async with stage.watching("a frame of sixteen million maps"):
            await stream.send_all(len(body).to_bytes(4) + body)
            while await stream.receive_some() == pack(Busy()):
                pass
