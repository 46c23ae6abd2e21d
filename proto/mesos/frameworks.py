"""FrameworkInfo, with the filters and constraints that travel beside it."""

from typing import Literal

from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.mesos.errors import InvalidFramework
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.resources import write_scalars
from apportion.proto.mesos.schema import ENUMS
from apportion.proto.mesos.values import Json, read_amounts, read_labels, write_id, write_labels
from apportion.proto.messages.frameworks import Constraint, FrameworkSpec
from apportion.proto.messages.queries import FrameworkView
from apportion.proto.names import DEFAULT_ROLE
from apportion.proto.resources import Resources

_Test = Literal["exists", "not_exists", "equals", "not_equals", "matches", "not_matches"]
_PREDICATES: dict[str, tuple[_Test, str | None]] = {
    "exists": ("exists", None),
    "not_exists": ("not_exists", None),
    "text_equals": ("equals", "value"),
    "text_not_equals": ("not_equals", "value"),
    "text_matches": ("matches", "regex"),
    "text_not_matches": ("not_matches", "regex"),
}
_DETAILS = ("user", "hostname", "principal", "webui_url")
_LABEL = "label:"


def read_framework(body: Fields) -> FrameworkSpec:
    """From the body of SUBSCRIBE or UPDATE_FRAMEWORK."""
    info = body.message("framework_info")
    capabilities = tuple({each.text("type", "UNKNOWN"): None for each in info.messages("capabilities")})
    constraints = body.optional("offer_constraints").mapping("role_constraints")
    return FrameworkSpec(
        name=info.text("name"),
        roles=_read_roles(info, "MULTI_ROLE" in capabilities),
        suppressed_roles=body.texts("suppressed_roles"),
        capabilities=capabilities,
        failover_timeout=min(info.number("failover_timeout", 0), limits.SECONDS),
        min_allocatable={
            role: _read_minimums(filters.message("min_allocatable_resources"))
            for role, filters in info.mapping("offer_filters").items()
            if "min_allocatable_resources" in filters
        },
        constraints={role: _read_groups(groups) for role, groups in constraints.items()},
        details=_read_details(info),
    )


def _read_roles(info: Fields, multi_role: bool) -> tuple[str, ...]:
    roles = info.texts("roles")
    if multi_role and "role" in info:
        raise InvalidFramework("a framework with the MULTI_ROLE capability gives `roles`, not `role`")
    if roles and not multi_role:
        raise InvalidFramework("`roles` needs the MULTI_ROLE capability")
    return roles if multi_role else (info.text("role", DEFAULT_ROLE),)


def _read_minimums(minimums: Fields) -> list[Resources]:
    alternatives = [read_amounts(each, "quantities") for each in minimums.messages("quantities")]
    try:
        return [Resources.parse(write_scalars(amounts)) for amounts in alternatives]
    except Refusal as refusal:
        raise InvalidFramework(f"{minimums.place}: {refusal}", refusal.code) from None


def _read_groups(role_constraints: Fields) -> list[list[Constraint]]:
    return [
        [_read_constraint(constraint) for constraint in group.messages("attribute_constraints")]
        for group in role_constraints.messages("groups")
    ]


def _read_constraint(constraint: Fields) -> Constraint:
    selector, predicate = constraint.message("selector"), constraint.message("predicate")
    if "attribute_name" in selector:
        attribute = selector.text("attribute_name")
    elif (pseudo := selector.text("pseudoattribute_type", "")) in ("HOSTNAME", "REGION", "ZONE"):
        attribute = f"@{pseudo.lower()}"  # Agents have no fault domain, so the last two never exist.
    else:
        raise InvalidFramework(
            f"{selector.place} names no attribute or known pseudoattribute: {quote(pseudo)}"
        )
    given = [name for name in _PREDICATES if name in predicate]
    if len(given) != 1:
        raise InvalidFramework(f"{predicate.place} needs exactly one of {', '.join(_PREDICATES)}")
    test, operand = _PREDICATES[given[0]]
    return Constraint(attribute, test, predicate.message(given[0]).text(operand) if operand else "")


def _read_details(info: Fields) -> dict[str, str]:
    details = {name: text for name in _DETAILS if (text := info.text(name, ""))}
    if info.flag("checkpoint"):
        details["checkpoint"] = "true"
    return details | {_LABEL + key: value for key, value in read_labels(info).items()}


def check_update(old: FrameworkSpec, new: FrameworkSpec, caller: str) -> None:
    """UPDATE_FRAMEWORK may not change who a framework is. No principal means the caller's."""
    for name, default in (
        ("user", old.details.get("user", "")),
        ("principal", caller),
        ("checkpoint", "false"),
    ):
        before, after = (spec.details.get(name, default) for spec in (old, new))
        if before != after:
            raise Refusal(f"framework_info.{name} cannot change from {quote(before)} to {quote(after)}")


def write_common_fields(framework: FrameworkView) -> Json:
    """What FrameworkInfo and the GET endpoints spell alike."""
    spec = framework.spec
    fields: Json = {"name": spec.name, "user": "", "hostname": "", "webui_url": ""}
    fields |= {name: spec.details[name] for name in _DETAILS if name in spec.details}
    fields |= {"failover_timeout": min(spec.failover_timeout, limits.SECONDS)}
    fields |= {"checkpoint": "checkpoint" in spec.details}
    if framework.principal:
        fields["principal"] = framework.principal
    single_role = len(spec.roles) == 1 and "MULTI_ROLE" not in spec.capabilities
    return fields | ({"role": spec.roles[0]} if single_role else {"roles": spec.roles})


def labels_of(spec: FrameworkSpec) -> list[Json]:
    details = spec.details.items()
    return write_labels({key.removeprefix(_LABEL): value for key, value in details if key.startswith(_LABEL)})


def known_capabilities(spec: FrameworkSpec) -> list[str]:
    """A framework may declare anything, but a reader's parser may refuse what Mesos does not define."""
    return [name for name in spec.capabilities if name in ENUMS["FrameworkCapabilityType"]]


def write_framework_info(framework: FrameworkView) -> Json:
    return write_common_fields(framework) | {
        "id": write_id(framework.id),
        "capabilities": [{"type": name} for name in known_capabilities(framework.spec)],
        "labels": {"labels": labels_of(framework.spec)},
    }
