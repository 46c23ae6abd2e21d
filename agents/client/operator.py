"""What an operator can read and change, as methods of the client."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages import operators, queries
from apportion.proto.messages.base import Command, Result
from apportion.proto.messages.clock import Advance, ClockView, GetClock, Settle
from apportion.proto.messages.offers import Offer
from apportion.proto.messages.operations import Conversion
from apportion.proto.messages.why import Explanation, Why
from apportion.proto.names import framework_id_of
from apportion.proto.resources import Resources
from apportion.proto.resources.text import read_quota_amounts

_View = TypeVar("_View")
_PAGE = 500

Amounts = Mapping[str, float] | Resources | str


class Operator(ABC):
    @abstractmethod
    async def call(self, command: Command[Result]) -> Result: ...

    async def summary(self) -> queries.Summary:
        return await self.call(queries.GetSummary())

    async def roles(self) -> list[queries.RoleView]:
        most = limits.PAGE_ITEMS  # Each page looks at every role, to work out the shares.
        return await self._pages(lambda last: queries.GetRoles(last.role if last else "", most), most)

    async def frameworks(self) -> list[queries.FrameworkView]:
        return await self._pages(lambda last: queries.GetFrameworks(last.id if last else "", _PAGE))

    async def framework_id(self, id_or_name: str) -> str:
        names = {view.id: view.spec.name for view in await self.frameworks()}
        if (found := framework_id_of(id_or_name, names)) not in names:
            raise Refusal(f"there is no framework {quote(id_or_name)}", "unknown")
        return found

    async def agents(self, ids: Sequence[str] = ()) -> list[queries.AgentView]:
        """All of them, or those among `ids`."""
        some = tuple(ids)
        return await self._pages(lambda last: queries.GetAgents(last.spec.id if last else "", _PAGE, some))

    async def unreachable_agents(self) -> list[queries.UnreachableAgent]:
        return await self._pages(
            lambda last: queries.GetUnreachableAgents(last.spec.id if last else "", _PAGE)
        )

    async def offers(self, framework_id: str | None = None) -> list[Offer]:
        return await self._pages(
            lambda last: queries.GetOffers(
                (last.framework_id, last.id) if last else ("", 0), _PAGE, framework_id
            )
        )

    async def agent_loads(self) -> dict[str, int]:
        """By agent id: the percentage in use of its fullest resource, or -1 where it is not active."""
        loads: dict[str, int] = {}
        query = queries.GetAgentLoads()
        while True:
            page = await self.call(query)
            loads.update(zip(page.ids, page.used, strict=True))
            if len(page.ids) < query.limit:
                return loads
            query = queries.GetAgentLoads(page.ids[-1])

    async def tasks(
        self,
        *,
        ended: bool = False,
        unreachable: bool = False,
        agent_id: str | None = None,
        framework_id: str | None = None,
        task_id: str | None = None,
    ) -> list[queries.TaskView]:
        """The tasks that are underway, those that ended most recently, or those of unreachable agents."""
        which = ended, unreachable, agent_id, framework_id, task_id
        return await self._pages(lambda last: queries.GetTasks(last.serial if last else 0, _PAGE, *which))

    async def stop_task(self, task_id: str, framework_id: str | None = None) -> None:
        await self.call(operators.StopTask(task_id, framework_id))

    async def why(self, framework: str) -> Explanation:
        """Why a framework, given by id or name, is getting nothing."""
        return await self.call(Why(framework))

    async def weights(self) -> dict[str, float]:
        return await self.call(queries.GetWeights())

    async def set_weights(self, weights: Mapping[str, float]) -> None:
        await self.call(operators.SetWeights(dict(weights)))

    async def quotas(self) -> list[operators.Quota]:
        return await self.call(queries.GetQuotas())

    async def set_quota(
        self, role: str, guarantees: Amounts = "", limits: Amounts = "", *, force: bool = False
    ) -> None:
        """Replace a role's quota. Amounts are a mapping, or text such as `cpus:10;mem:4096`."""
        quota = operators.Quota(role, _amounts(guarantees), _amounts(limits))
        await self.call(operators.SetQuotas([quota], force))

    async def remove_quota(self, role: str) -> None:
        await self.set_quota(role)

    async def operate(self, agent_id: str, operation: Conversion) -> None:
        """Reserve, unreserve, create or destroy on one agent."""
        await self.call(operators.Operate(agent_id, operation))

    async def set_allow_list(self, hostnames: Iterable[str] | None) -> None:
        listed = [hostnames] if isinstance(hostnames, str) else hostnames
        await self.call(operators.SetAllowList(None if listed is None else list(listed)))

    async def maintenance(self) -> queries.MaintenanceView:
        return await self.call(queries.GetMaintenance())

    async def set_maintenance(self, schedule: Iterable[operators.Maintenance]) -> None:
        await self.call(operators.SetMaintenance(list(schedule)))

    async def start_maintenance(self, *hostnames: str) -> None:
        await self.call(operators.StartMaintenance(list(hostnames)))

    async def stop_maintenance(self, *hostnames: str) -> None:
        await self.call(operators.StopMaintenance(list(hostnames)))

    async def deactivate_agent(self, agent_id: str) -> None:
        await self.call(operators.DeactivateAgent(agent_id))

    async def drain_agent(
        self, agent_id: str, *, remove: bool = False, max_grace_seconds: float | None = None
    ) -> None:
        await self.call(operators.DrainAgent(agent_id, remove, max_grace_seconds))

    async def reactivate_agent(self, agent_id: str) -> None:
        await self.call(operators.ReactivateAgent(agent_id))

    async def remove_agent(self, agent_id: str) -> None:
        await self.call(operators.RemoveAgent(agent_id))

    async def remove_framework(self, framework_id: str) -> None:
        await self.call(operators.RemoveFramework(framework_id))

    async def clock(self) -> ClockView:
        return await self.call(GetClock())

    async def advance(self, seconds: float) -> ClockView:
        return await self.call(Advance(seconds))

    async def settle(self) -> ClockView:
        return await self.call(Settle())

    async def _pages(
        self, after: Callable[[_View | None], Command[list[_View]]], size: int = _PAGE
    ) -> list[_View]:
        views: list[_View] = []
        while True:
            page = await self.call(after(views[-1] if views else None))
            views += page
            if len(page) < size:
                return views


def _amounts(amounts: Amounts) -> dict[str, float]:
    return read_quota_amounts(str(amounts)) if isinstance(amounts, Resources | str) else dict(amounts)
