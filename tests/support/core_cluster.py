"""An allocator with shorthands, for tests that read like scenarios."""

from apportion.allocator.core import Allocator, Rules
from apportion.proto.durations import to_nanos
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.messages.operators import Quota
from apportion.proto.resources import Disk, Kind, Reservation, Resources
from apportion.proto.resources.amounts import to_units

parse = Resources.parse


def disk(size, role=None, *, shared=False, **details):
    reservations = (Reservation(role),) if role else ()
    kind = Kind("disk", reservations=reservations, disk=Disk(**details), shared=shared)
    return Resources.of([(kind, to_units("disk", size))])


class Core(Allocator):
    def __init__(self, order="id", record=None, pace=None, **rules):
        super().__init__(Rules(order=order, **rules), record=record, pace=pace)

    def agent(self, name, resources="cpus:4;mem:4096", used=(), **info):
        uses = [(framework, role, parse(text)) for framework, role, text in used]
        self.add_agent(AgentInfo(name, name, **info), parse(resources), uses)

    def framework(self, name, *roles, **spec):
        self.add_framework(name, FrameworkSpec(roles=roles or ("*",), **spec))

    def quota(self, role, guarantees=None, limits=None):
        self.set_quotas([Quota(role, guarantees or {}, limits or {})])

    def settle(self):
        """The new offers as text, by (framework, agent)."""
        self.cycle = self.allocate()
        self.audit()
        batches = self.cycle.offers.values() if self.cycle else ()
        return {
            (offer.framework_id, offer.agent.id): str(offer.resources) for each in batches for offer in each
        }

    def tick(self, seconds=1):
        self.set_time(self.now + to_nanos(seconds))
        return self.settle()

    def held(self, name):
        return list(self.offers_of(name).values())

    def obstacles(self, name):
        (role,) = self.why(name).roles
        return {(obstacle.cause, obstacle.subject): obstacle.agents for obstacle in role.obstacles}
