"""Pods over HTTP: Kubernetes manifests in, the wire's views out as JSON."""

from typing import Any, TypeVar

import msgspec
import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import JSON, read_body
from apportion.allocator.daemon.http.sessions import open_session
from apportion.allocator.daemon.session import Session
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube import read_manifests
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.base import Command, Spec
from apportion.proto.messages.pods import (
    CountPods,
    DeletePods,
    DeleteStorage,
    GetPods,
    GetPolicies,
    GetStorage,
    SubmitPods,
    WhyPod,
)
from apportion.proto.messages.queries import GetAgents

_T = TypeVar("_T")
_MANIFEST_TYPES = (JSON, "application/yaml", "application/x-yaml", "text/yaml")
_LISTS = ("ids", "classes", "volumes", "claims", "workloads", "namespaces", "services", "budgets")


class _Submission(Spec, frozen=True):
    role: str = "*"
    policy: str = ""
    gang: bool = False


async def _submit(request: Request) -> Response:
    with open_session(request) as session:
        options = _parameters(request, _Submission)
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() not in _MANIFEST_TYPES:
            raise HTTPException(415, f"send manifests with Content-Type: {JSON} or application/yaml")
        try:
            text = (await read_body(request)).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Refusal("the body is not UTF-8 text") from None
        manifests = await trio.to_thread.run_sync(read_manifests, text, "the body", abandon_on_cancel=True)
        nodes = await _nodes(session) if manifests.daemon_sets else []
        manifests.prepare_submission(await session.call(GetPolicies()), options.gang, nodes)
        extras = manifests.storage or None, manifests.objects or None
        count = await session.call(SubmitPods(manifests.pods, options.role, options.policy, *extras))
    ids = [pod_id for pod in manifests.pods for pod_id in pod.ids()]
    return _json({"submitted": count, "ids": ids, "warnings": manifests.warnings}, 201)


async def _nodes(session: Session) -> list[AgentSpec]:
    nodes: list[AgentSpec] = []
    while page := await session.call(GetAgents(nodes[-1].id if nodes else "")):
        nodes += [view.spec for view in page]
    return nodes


async def _collection(request: Request) -> Response:
    if request.method == "POST":
        return await _submit(request)
    if request.method == "DELETE":
        return _json({"deleted": await _call(request, _parameters(request, DeletePods))})
    return _json(await _call(request, _parameters(request, GetPods)))


async def _one(request: Request) -> Response:
    ids = (_pod_id(request),)
    if request.method == "DELETE":
        return _json({"deleted": await _call(request, DeletePods(ids))})
    for view in await _call(request, GetPods(ids=ids)):
        return _json(view)
    raise Refusal(f"there is no pod {quote(ids[0])}", "unknown")


async def _why(request: Request) -> Response:
    return _json(await _call(request, WhyPod(_pod_id(request))))


async def _counts(request: Request) -> Response:
    return _json(await _call(request, _parameters(request, CountPods)))


async def _storage(request: Request) -> Response:
    if request.method == "DELETE":
        await _call(request, _parameters(request, DeleteStorage))
        return Response(status_code=204)
    return _json(await _call(request, _parameters(request, GetStorage)))


async def _call(request: Request, command: Command[_T]) -> _T:
    with open_session(request) as session:
        return await session.call(command)


def _parameters(request: Request, expected: type[_T]) -> _T:
    query = request.query_params
    given = {name: query.getlist(name) if name in _LISTS else query[name] for name in query}
    try:
        return msgspec.convert(given, expected, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"invalid query: {str(error)[:300]}") from None


def _pod_id(request: Request) -> str:
    return "{namespace}/{name}".format_map(request.path_params)


def _json(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type=JSON)


routes = [
    Route("/pods", _collection, methods=["GET", "POST", "DELETE"]),
    Route("/pods/counts", _counts),
    Route("/pods/{namespace}/{name}", _one, methods=["GET", "DELETE"]),
    Route("/pods/{namespace}/{name}/why", _why),
    Route("/storage", _storage, methods=["GET", "DELETE"]),
]
