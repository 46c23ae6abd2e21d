"""One framework, and what makes its description valid."""

from apportion.allocator.core.books import constraints
from apportion.allocator.core.books.nodes import Claimant
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.messages.offers import InverseOffer, Offer
from apportion.proto.names import check_role


class Framework:
    __slots__ = ("active", "claimants", "id", "inverse_offers", "last_offer", "offers", "spec", "suppressed")

    def __init__(self, framework_id: str, spec: FrameworkSpec, active: bool) -> None:
        self.id = framework_id
        self.spec = spec
        self.active = active
        self.suppressed: set[str] = set()
        self.claimants: dict[str, Claimant] = {}
        """By role: those it is in, and those it has left where it still holds something or has filters."""
        self.offers: dict[int, Offer] = {}
        self.inverse_offers: dict[int, InverseOffer] = {}
        self.last_offer: float | None = None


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
