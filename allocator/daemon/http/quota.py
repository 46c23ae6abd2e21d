"""Mesos' older endpoints for quota and weights."""

from starlette.routing import Route

from apportion.allocator.daemon.http.bodies import read_json
from apportion.allocator.daemon.http.documents import Listing, send_document
from apportion.allocator.daemon.http.exchanges import Exchange, WithSession
from apportion.allocator.daemon.session import Session
from apportion.proto.mesos import operator_views as views
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.operator_calls import read_quota_request, read_weights
from apportion.proto.mesos.values import Json
from apportion.proto.messages.operators import OperatorCommand, Quota, SetQuotas
from apportion.proto.messages.queries import GetQuotas, GetWeights


async def quota_status(session: Session) -> Json:
    quotas = await session.call(GetQuotas())
    return {
        "infos": Listing(quotas, views.write_quota_info),
        "configs": Listing(quotas, views.write_quota_config),
    }


async def weight_infos(session: Session) -> Listing[tuple[str, float]]:
    weights = sorted((await session.call(GetWeights())).items())
    return Listing(weights, lambda each: {"role": each[0], "weight": each[1]})


async def _quota(exchange: Exchange) -> None:
    if exchange.request.method == "POST":
        await _change(
            exchange, await read_json(exchange.request, lambda body: read_quota_request(Fields(body)))
        )
    else:
        await send_document(exchange, await quota_status(exchange.session))


async def _remove_quota(exchange: Exchange) -> None:
    await _change(exchange, SetQuotas([Quota(exchange.request.path_params["role"])]))


async def _weights(exchange: Exchange) -> None:
    if exchange.request.method == "PUT":
        command = await read_json(exchange.request, lambda body: read_weights(Fields({"weight_infos": body})))
        await _change(exchange, command)
    else:
        await send_document(exchange, await weight_infos(exchange.session))


async def _change(exchange: Exchange, command: OperatorCommand) -> None:
    await exchange.session.call(command)
    await exchange.answer(200)


routes = [
    Route("/quota", WithSession(_quota), methods=["GET", "POST"]),
    Route("/quota/{role:path}", WithSession(_remove_quota), methods=["DELETE"]),
    Route("/weights", WithSession(_weights), methods=["GET", "PUT"]),
]
