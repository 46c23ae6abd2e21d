"""A Kubernetes scheduler extender's filter call, as a predicate."""

from pathlib import Path
from typing import Any

import httpx
import msgspec

from apportion.allocator.daemon.tls import client_context
from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.kube.writing import write_node, write_pod
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod


class Extender:
    """Like kube-scheduler, it sends one list, of nodes or of names, and reads that list of the answer.

    There `nodeCacheCapable` says which. Here whole nodes are tried first, and the form that the extender
    answers in is kept.
    """

    __name__ = "the extender"

    def __init__(self, url: str, authority: Path | None = None) -> None:
        try:
            self._url = httpx.URL(url)
            valid = self._url.scheme in ("http", "https") and self._url.host
        except httpx.InvalidURL:
            valid = False
        if not valid:
            raise Refusal("extender must be the URL of a filter call, as in http://127.0.0.1:8888/filter")
        # The caller sets the time limit and bounds the calls.
        unbounded = httpx.Limits(max_connections=None, max_keepalive_connections=64)
        verify = client_context(authority)
        self._client = httpx.AsyncClient(timeout=None, limits=unbounded, trust_env=False, verify=verify)
        self._forms = ["Nodes", "NodeNames"]

    async def __call__(self, pod: Pod, node: AgentSpec) -> bool | str:
        failures: list[Exception] = []
        forms = self._forms
        for form in forms:
            try:
                verdict = await self._ask(pod, node, form)
            except ValueError as failure:
                failures.append(failure)
                continue
            if verdict is not None:
                self._forms = [form]
                return verdict
        if len(failures) == len(forms):
            raise failures[0]
        return False

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _ask(self, pod: Pod, node: AgentSpec, form: str) -> bool | str | None:
        """None if the answer has neither the list that was sent nor any word on the node."""
        given = {"items": [write_node(node)]} if form == "Nodes" else [node.id]
        answer = await self._post({"Pod": write_pod(pod), "Nodes": None, "NodeNames": None, form: given})
        # Go's JSON decoder ignores letter case, so extenders spell these keys in either.
        answer = {key.lower(): value for key, value in answer.items()}
        if answer.get("error"):
            raise ValueError(answer["error"])
        for part in ("failedandunresolvablenodes", "failednodes"):
            if node.id in (answer.get(part) or {}):
                return str(answer[part][node.id])
        items = (answer.get("nodes") or {}).get("items") or ()
        passed = {
            "Nodes": [item["metadata"]["name"] for item in items],
            "NodeNames": answer.get("nodenames") or [],
        }
        if answer.get(form.lower()) is not None:
            return node.id in passed[form]
        return any(node.id in names for names in passed.values()) or None

    async def _post(self, request: object) -> dict[str, Any]:
        body, headers = bytearray(), {"Accept-Encoding": "identity"}
        try:
            async with self._client.stream("POST", self._url, json=request, headers=headers) as response:
                if response.status_code != 200:
                    raise ValueError(f"it answered with status {response.status_code}")
                async for piece in response.aiter_raw():
                    body += piece
                    if len(body) > limits.BODY_BYTES:
                        raise ValueError(f"its answer is larger than the limit of {limits.BODY_BYTES} bytes")
        except httpx.ConnectError as error:
            raise ConnectionError(f"cannot reach {self._url.netloc.decode()}: {_root_cause(error)}") from None
        except httpx.TransportError as error:
            raise ValueError(f"it gave no answer: {_root_cause(error)}") from None
        return msgspec.json.decode(body, type=dict[str, Any])


def _root_cause(error: BaseException) -> str:
    """httpx wraps the error that says what happened, such as a refused connection or an unknown authority."""
    text = ""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        else:
            text, cause = str(cause) or text, cause.__cause__ or cause.__context__
    hint = "; give its authority with --extender-ca" * ("CERTIFICATE_VERIFY_FAILED" in text)
    return (text or type(error).__name__) + hint
