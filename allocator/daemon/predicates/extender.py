"""A Kubernetes scheduler extender's filter call, as a predicate."""

from typing import Any

import httpx
import msgspec

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.writing import write_node, write_pod
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod


class Extender:
    __name__ = "the extender"

    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
            valid = self._url.scheme in ("http", "https") and self._url.host
        except httpx.InvalidURL:
            valid = False
        if not valid:
            raise Refusal("extender must be the URL of a filter call, as in http://127.0.0.1:8888/filter")
        # The caller sets the time limit and bounds the calls.
        unbounded = httpx.Limits(max_connections=None, max_keepalive_connections=64)
        self._client = httpx.AsyncClient(timeout=None, limits=unbounded, trust_env=False)

    async def __call__(self, pod: Pod, node: AgentSpec) -> bool | str:
        # Extenders read the one or the other, according to their `nodeCacheCapable`.
        request = {"Pod": write_pod(pod), "Nodes": {"items": [write_node(node)]}, "NodeNames": [node.id]}
        # Go's JSON decoder ignores letter case, so extenders spell these keys in either.
        answer = {key.lower(): value for key, value in (await self._post(request)).items()}
        if answer.get("error"):
            raise ValueError(answer["error"])
        for part in ("failedandunresolvablenodes", "failednodes"):
            if node.id in (answer.get(part) or {}):
                return str(answer[part][node.id])
        items = (answer.get("nodes") or {}).get("items") or ()
        return node.id in (*(answer.get("nodenames") or ()), *(item["metadata"]["name"] for item in items))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, request: object) -> dict[str, Any]:
        body = bytearray()
        async with self._client.stream(
            "POST", self._url, json=request, headers={"Accept-Encoding": "identity"}
        ) as response:
            if response.status_code != 200:
                raise ValueError(f"it answered with status {response.status_code}")
            async for piece in response.aiter_raw():
                body += piece
                if len(body) > limits.BODY_BYTES:
                    raise ValueError(f"its answer is larger than the limit of {limits.BODY_BYTES} bytes")
        return msgspec.json.decode(body, type=dict[str, Any])
