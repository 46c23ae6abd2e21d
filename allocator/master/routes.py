"""Which function serves each command, and who may send it."""

from collections.abc import Callable
from typing import Any

from apportion.allocator.master import (
    accepting,
    agents,
    conversions,
    frameworks,
    maintenance,
    offers,
    queries,
    registering,
    roles,
    tasks,
)
from apportion.allocator.master.access import Part, Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.records import Framework
from apportion.proto import messages

Handler = Callable[[Cluster, Peer, Any], object]


def _for(part: Part, handler: Handler) -> Handler:
    def guarded(cluster: Cluster, peer: Peer, command: Any) -> object:
        peer.principal.check_part(part)
        return handler(cluster, peer, command)

    return guarded


def _for_subscriber(handler: Callable[[Cluster, Framework, Any], None]) -> Handler:
    def guarded(cluster: Cluster, peer: Peer, command: Any) -> None:
        handler(cluster, frameworks.subscribed_on(cluster, peer, command.framework_id), command)

    return guarded


def _for_whole_cluster(handler: Handler) -> Handler:
    def guarded(cluster: Cluster, peer: Peer, command: Any) -> object:
        peer.principal.check_whole_cluster()
        return handler(cluster, peer, command)

    return guarded


ROUTES: dict[type, Handler] = {
    messages.frameworks.Subscribe: _for("framework", frameworks.subscribe),
    messages.frameworks.UpdateFramework: _for_subscriber(frameworks.update),
    messages.frameworks.Suppress: _for_subscriber(frameworks.suppress),
    messages.frameworks.Revive: _for_subscriber(frameworks.revive),
    messages.frameworks.Teardown: _for_subscriber(frameworks.tear_down),
    messages.frameworks.Accept: _for_subscriber(accepting.accept),
    messages.frameworks.Decline: _for_subscriber(offers.decline),
    messages.frameworks.AnswerInverseOffers: _for_subscriber(offers.answer_inverse),
    messages.frameworks.Kill: _for_subscriber(tasks.kill),
    messages.frameworks.Shutdown: _for_subscriber(tasks.shut_down),
    messages.frameworks.Acknowledge: _for_subscriber(tasks.acknowledge),
    messages.frameworks.Reconcile: _for_subscriber(tasks.reconcile),
    messages.frameworks.MessageExecutor: _for_subscriber(tasks.message_executor),
    messages.agents.RegisterAgents: _for("agent", registering.register),
    messages.agents.UpdateAgent: _for("agent", registering.update),
    messages.agents.UnregisterAgents: _for("agent", agents.unregister),
    messages.agents.ReportTasks: _for("agent", tasks.report),
    messages.operators.SetWeights: _for("operator", roles.set_weights),
    messages.operators.SetQuotas: _for("operator", roles.set_quotas),
    messages.operators.Operate: _for("operator", conversions.operate),
    messages.operators.RemoveFramework: _for("operator", frameworks.remove_by_operator),
    messages.operators.SetAllowList: _for_whole_cluster(maintenance.set_allow_list),
    messages.operators.SetMaintenance: _for_whole_cluster(maintenance.set_schedule),
    messages.operators.StartMaintenance: _for_whole_cluster(maintenance.start),
    messages.operators.StopMaintenance: _for_whole_cluster(maintenance.stop),
    messages.operators.DeactivateAgent: _for_whole_cluster(agents.deactivate),
    messages.operators.DrainAgent: _for_whole_cluster(agents.drain),
    messages.operators.ReactivateAgent: _for_whole_cluster(agents.reactivate),
    messages.operators.RemoveAgent: _for_whole_cluster(agents.remove_by_operator),
    messages.queries.GetSummary: _for("operator", queries.summary),
    messages.queries.GetRoles: _for("operator", queries.roles),
    messages.queries.GetWeights: _for("operator", queries.weights),
    messages.queries.GetQuotas: _for("operator", queries.quotas),
    messages.queries.GetFrameworks: _for("operator", queries.frameworks),
    messages.queries.GetAgents: _for("operator", queries.agents),
    messages.queries.GetAgentLoads: _for("operator", queries.agent_loads),
    messages.queries.GetTasks: _for("operator", queries.task_list),
    messages.queries.GetMaintenance: _for("operator", queries.maintenance),
    messages.why.Why: queries.why,
}
