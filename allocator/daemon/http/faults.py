"""Scripted failures, for tests in any language: `POST /faults/fail_task` and so on, one for each command."""

from functools import partial

from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import JSON, read_json
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.proto.codec import from_plain, leaf_classes
from apportion.proto.messages.base import snake_case
from apportion.proto.messages.faults import Fault


async def _cause(fault: type[Fault], exchange: Exchange) -> None:
    await exchange.session.call(await read_json(exchange.request, partial(from_plain, expected=fault)))
    await exchange.answer(200, b"{}", JSON)


routes = [
    Route(f"/faults/{snake_case(fault.__name__)}", WithSession(partial(_cause, fault)), methods=["POST"])
    for fault in leaf_classes(Fault)
]
