"""Which function serves each command, and who may send it."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from msgspec.structs import asdict

from apportion.allocator.master import offers
from apportion.allocator.master.access import Part, Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import (
    accepting,
    agents,
    conversions,
    faults,
    frameworks,
    maintenance,
    queries,
    registering,
    roles,
    tasks,
)
from apportion.allocator.master.records import Framework
from apportion.allocator.master.slices import Slices, as_slices
from apportion.proto import messages
from apportion.proto.messages.base import Command

Handler = Callable[[Cluster, Peer, Any], object]
"""Returns the command's result, or `Slices` that end in it."""

_LONGEST_FIELD = 500


def _for(part: Part, handler: Handler) -> Handler:
    def guarded(cluster: Cluster, peer: Peer, command: Any) -> object:
        peer.principal.check_part(part)
        return handler(cluster, peer, command)

    return guarded


def _for_subscriber(handler: Callable[[Cluster, Framework, Any], object]) -> Handler:
    def guarded(cluster: Cluster, peer: Peer, command: Any) -> object:
        framework = frameworks.subscribed_on(cluster, peer, command.framework_id)
        return (
            once_unlocked(cluster, peer, command)
            if framework.locked
            else handler(cluster, framework, command)
        )

    def once_unlocked(cluster: Cluster, peer: Peer, command: Any) -> Slices[object]:
        while frameworks.subscribed_on(cluster, peer, command.framework_id).locked:
            yield
        return (yield from as_slices(guarded(cluster, peer, command)))

    return guarded


def _change(handler: Handler, *, whole_cluster: bool = True) -> Handler:
    """An operator's change, which is logged with who made it."""

    def guarded(cluster: Cluster, peer: Peer, command: Any) -> Slices[None]:
        peer.principal.check_whole_cluster() if whole_cluster else peer.principal.check_part("operator")
        yield from as_slices(handler(cluster, peer, command))
        note_change(cluster, peer, command)

    return guarded


def note_change(cluster: Cluster, peer: Peer, command: Command[Any]) -> None:
    fields = {name: _brief(value) for name, value in asdict(command).items() if value not in (None, "")}
    event = str(command.__struct_config__.tag).replace("_", " ")
    cluster.note(event, principal=peer.principal.name, peer=peer.name, **fields)


def _brief(value: object) -> object:
    if isinstance(value, int | float):
        return value
    if isinstance(value, list | dict):
        value = dict(islice(value.items(), 10)) if isinstance(value, dict) else value[:10]
    return str(value)[:_LONGEST_FIELD]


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
    messages.frameworks.AcknowledgeUpdates: _for_subscriber(tasks.acknowledge_updates),
    messages.frameworks.Reconcile: _for_subscriber(tasks.reconcile),
    messages.frameworks.AcknowledgeOperation: _for_subscriber(tasks.acknowledge_operation),
    messages.frameworks.ReconcileOperations: _for_subscriber(tasks.reconcile_operations),
    messages.frameworks.MessageExecutor: _for_subscriber(tasks.message_executor),
    messages.agents.RegisterAgents: _for("agent", registering.register),
    messages.agents.UpdateAgent: _for("agent", agents.update),
    messages.agents.UnregisterAgents: _for("agent", agents.unregister),
    messages.agents.ReportTasks: _for("agent", tasks.report),
    messages.operators.SetWeights: _change(roles.set_weights, whole_cluster=False),
    messages.operators.SetQuotas: _change(roles.set_quotas, whole_cluster=False),
    messages.operators.Operate: _change(conversions.operate, whole_cluster=False),
    messages.operators.RemoveFramework: _change(frameworks.remove_by_operator, whole_cluster=False),
    messages.operators.StopTask: _change(tasks.stop_by_operator, whole_cluster=False),
    messages.operators.SetAllowList: _change(maintenance.set_allow_list),
    messages.operators.SetMaintenance: _change(maintenance.set_schedule),
    messages.operators.StartMaintenance: _change(maintenance.start),
    messages.operators.StopMaintenance: _change(maintenance.stop),
    messages.operators.DeactivateAgent: _change(agents.deactivate),
    messages.operators.DrainAgent: _change(agents.drain),
    messages.operators.ReactivateAgent: _change(agents.reactivate),
    messages.operators.RemoveAgent: _change(agents.remove_by_operator),
    messages.faults.FinishTask: _change(faults.end_task),
    messages.faults.FailTask: _change(faults.end_task),
    messages.faults.HoldUpdates: _change(faults.hold_updates),
    messages.faults.ReleaseUpdates: _change(faults.release_updates),
    messages.faults.RepeatUpdate: _change(faults.repeat_update),
    messages.faults.Partition: _change(faults.partition),
    messages.faults.Heal: _change(faults.heal),
    messages.faults.LoseAgent: _change(faults.lose_agent),
    messages.faults.DropFramework: _change(faults.drop_framework),
    messages.queries.GetSummary: _for("operator", queries.summary),
    messages.queries.GetRoles: _for("operator", queries.roles),
    messages.queries.GetWeights: _for("operator", queries.weights),
    messages.queries.GetQuotas: _for("operator", queries.quotas),
    messages.queries.GetFrameworks: _for("operator", queries.frameworks),
    messages.queries.GetAgents: _for("operator", queries.agents),
    messages.queries.GetUnreachableAgents: _for("operator", queries.unreachable_agents),
    messages.queries.GetAgentLoads: _for("operator", queries.agent_loads),
    messages.queries.GetOffers: _for("operator", queries.offer_list),
    messages.queries.GetTasks: _for("operator", queries.task_list),
    messages.queries.GetMaintenance: _for("operator", queries.maintenance),
    messages.queries.Audit: _for("operator", queries.audit),
    messages.changes.WatchCluster: _for("operator", queries.watch),
    messages.why.Why: queries.why,
    messages.why.WhyRole: queries.why_role,
}
