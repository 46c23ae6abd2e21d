"""The frameworks and their claimants, and what makes a framework's description valid."""

from collections.abc import Iterable

from apportion.allocator.core.books.contenders import Contenders
from apportion.allocator.core.books.filters import OfferFilters
from apportion.allocator.core.roles import constraints
from apportion.allocator.core.roles.claimant import Claimant, OfferIndex
from apportion.allocator.core.roles.demands import demands_of
from apportion.allocator.core.roles.tree import RoleTree
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import InverseOffer
from apportion.proto.names import check_id, check_role

_IN_NO_ROLE = FrameworkSpec(roles=())


class Framework:
    __slots__ = ("active", "claimants", "id", "inverse_offers", "offers", "spec", "suppressed")

    def __init__(self, framework_id: str, active: bool) -> None:
        self.id = framework_id
        self.spec = _IN_NO_ROLE
        self.active = active
        self.suppressed: set[str] = set()
        self.claimants: dict[str, Claimant] = {}
        """By role: those it is in, and those it has left where it still holds something or has filters."""
        self.offers = OfferIndex()
        self.inverse_offers: dict[int, InverseOffer] = {}

    def last_offer(self) -> float | None:
        times = (claimant.last_offer for claimant in self.claimants.values())
        return max((time for time in times if time is not None), default=None)

    def subscribed(self, roles: Iterable[str]) -> list[Claimant]:
        """No roles means all of its roles."""
        for role in roles:
            if role not in self.claimants or not self.claimants[role].subscribed:
                raise Refusal(f"framework {quote(self.id)} is not in role {quote(role)}")
        return [self.claimants[role] for role in roles or self.spec.roles]


class Frameworks:
    def __init__(self, tree: RoleTree, contenders: Contenders, filters: OfferFilters) -> None:
        self.by_id: dict[str, Framework] = {}
        self.pods = Framework(PODS, active=True)
        """Its claimants are the roles' queues."""
        self._tree = tree
        self._contenders = contenders
        self._filters = filters

    def get(self, framework_id: str) -> Framework:
        try:
            return self.by_id[framework_id]
        except KeyError:
            raise Refusal(f"unknown framework {quote(framework_id)}", "unknown") from None

    def or_pods(self, framework_id: str) -> Framework:
        return self.pods if framework_id == PODS else self.get(framework_id)

    def add(self, framework_id: str, spec: FrameworkSpec, active: bool) -> None:
        check_id(framework_id, "framework id")
        if framework_id in self.by_id:
            raise Refusal(f"framework {quote(framework_id)} already exists", "conflict")
        framework = Framework(framework_id, active)
        self.update(framework, spec)
        self.by_id[framework_id] = framework

    def update(self, framework: Framework, spec: FrameworkSpec) -> None:
        check_framework(spec)
        before, was_suppressed = framework.spec.roles, framework.suppressed
        framework.spec, framework.suppressed = spec, set(spec.suppressed_roles)
        # Joining comes before leaving, so that an ancestor of both roles keeps its count.
        for role in sorted(spec.roles):
            claimant = self.claimant(framework, role)
            self._contenders.subscribe(claimant, demands_of(spec, role, self._contenders.minimum))
            if role in was_suppressed and role not in framework.suppressed:
                self._filters.drop_claimant(claimant)
            self._review(framework, claimant)
        for role in sorted(set(before).difference(spec.roles)):
            self._leave(framework.claimants[role])

    def remove(self, framework: Framework) -> None:
        """It must hold nothing."""
        for claimant in list(framework.claimants.values()):
            self._leave(claimant)
        del self.by_id[framework.id]

    def set_active(self, framework: Framework, active: bool) -> None:
        framework.active = active
        for claimant in framework.claimants.values():
            self._review(framework, claimant)
            if not active:
                self._filters.drop_claimant(claimant)

    def suppress(self, framework: Framework, roles: Iterable[str]) -> None:
        for claimant in framework.subscribed(roles):
            framework.suppressed.add(claimant.role)
            self._review(framework, claimant)

    def revive(self, framework: Framework, roles: Iterable[str]) -> None:
        for claimant in framework.subscribed(roles):
            framework.suppressed.discard(claimant.role)
            claimant.declined_size = False
            self._filters.drop_claimant(claimant)
            self._review(framework, claimant)

    def claimant(self, framework: Framework, role: str) -> Claimant:
        """Find or make one, and see that it is in the tree."""
        claimant = framework.claimants.get(role)
        if claimant is None:
            check_role(role)
            claimant = framework.claimants[role] = Claimant(framework.id, role, framework.offers)
        if claimant.parent is None:
            self._tree.attach(claimant, role)
        return claimant

    def tidy(self, claimant: Claimant) -> None:
        """Take a claimant out of the tree if nothing keeps it there."""
        if claimant.is_idle():
            self._tree.detach(claimant)
            if claimant not in self._filters.counts:
                self.or_pods(claimant.name).claimants.pop(claimant.role, None)

    def _leave(self, claimant: Claimant) -> None:
        self._contenders.unsubscribe(claimant)
        self._filters.drop_claimant(claimant)
        self.tidy(claimant)

    def _review(self, framework: Framework, claimant: Claimant) -> None:
        wanting = claimant.subscribed and framework.active and claimant.role not in framework.suppressed
        self._contenders.set_wanting(claimant, wanting)


def check_framework(spec: FrameworkSpec) -> None:
    if len(spec.roles) > limits.ROLES_PER_FRAMEWORK:
        raise Refusal(f"a framework can have at most {limits.ROLES_PER_FRAMEWORK} roles", "limit")
    roles: set[str] = set()
    for role in spec.roles:
        check_role(role)
        if role in roles:
            raise Refusal(f"role {quote(role)} is listed twice")
        roles.add(role)
    for what, named in (("is suppressed", spec.suppressed_roles), ("has constraints", spec.constraints)):
        for role in named:
            if role not in roles:
                raise Refusal(f"role {quote(role)} {what}, but is not one of the framework's roles")
    for role, alternatives in spec.min_allocatable.items():
        check_role(role)
        if len(alternatives) > limits.MINIMUM_ALTERNATIVES:
            raise Refusal(
                f"the minimum of {quote(role)} has over {limits.MINIMUM_ALTERNATIVES} alternatives", "limit"
            )
    tests = sum(len(group) for groups in spec.constraints.values() for group in groups)
    if tests > limits.CONSTRAINTS_PER_FRAMEWORK:
        raise Refusal(f"a framework can have at most {limits.CONSTRAINTS_PER_FRAMEWORK} constraints", "limit")
    for role, groups in spec.constraints.items():
        constraints.check_groups(role, groups)
