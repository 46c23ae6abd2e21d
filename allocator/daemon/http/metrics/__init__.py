"""`/metrics` for Prometheus, and `/metrics/snapshot` under Mesos' names. Neither looks at any agent."""

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from apportion.allocator.daemon.http.bodies import JSON
from apportion.allocator.daemon.http.metrics.prometheus import scrape, standby_scrape
from apportion.allocator.daemon.http.metrics.snapshot import (
    mesos_snapshot as mesos_snapshot,
    standby_snapshot,
)
from apportion.allocator.daemon.http.sessions import open_session
from apportion.allocator.daemon.session import Session
from apportion.allocator.daemon.stats import ActorStats
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal


async def _serve_prometheus(request: Request) -> Response:
    if session := _session_if_leading(request):
        with session:
            text = await scrape(session, request.app.state.entrance.stats)
    else:
        text = standby_scrape()
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _serve_snapshot(request: Request) -> Response:
    stats: ActorStats = request.app.state.entrance.stats
    snapshot = standby_snapshot(stats)
    if session := _session_if_leading(request):
        with session:
            snapshot = await mesos_snapshot(session, stats)
    return Response(to_json(snapshot), media_type=JSON)


def _session_if_leading(request: Request) -> Session | None:
    """A standby answers for itself. Sent on to the leader, a monitor would count the cluster twice."""
    try:
        return open_session(request)
    except Refusal as refusal:
        if refusal.code == "not_leader":
            return None
        raise


routes: list[BaseRoute] = [Route("/metrics", _serve_prometheus), Route("/metrics/snapshot", _serve_snapshot)]
