"""The volumes that a storage class makes for claims."""

from collections.abc import Iterable

from apportion.allocator.placement.state.node import Node
from apportion.proto.messages.pod_specs import Claim, NodeTerm, Requirement, StorageClass, Volume
from apportion.proto.selectors import matches

MADE = "made-for/"
"""With the claim's id, it names such a volume."""


def can_make(maker: StorageClass, claim: Claim, node: Node) -> bool:
    anywhere = not maker.topologies
    return (
        maker.provisions and claim.node in ("", node.name) and (anywhere or reaches(maker.topologies, node))
    )


def make(maker: StorageClass, claim: Claim, node: Node | None) -> Volume:
    """It lies in one of its class's topologies: the node's, or else the first."""
    term = next((term for term in maker.topologies if node is None or reaches((term,), node)), NodeTerm())
    place = tuple(
        Requirement(each.key, "In", (node.spec.labels[each.key],) if node else each.values[:1])
        if each.operator == "In"
        else each
        for each in term.labels
    )
    affinity = (NodeTerm(place),) if place else ()
    name, modes = MADE + claim.id, claim.access_modes
    return Volume(name, claim.size, maker.name, modes, claim.block, {}, affinity, driver=maker.driver)


def reaches(terms: Iterable[NodeTerm], node: Node) -> bool:
    return any(term.labels and matches(term.labels, node.spec.labels) for term in terms)
