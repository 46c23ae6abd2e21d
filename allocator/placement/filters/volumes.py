"""Claims: bound ones must be within reach, and the others must be able to bind."""

from collections.abc import Hashable

from apportion.allocator.placement.events import ClusterEvents
from apportion.allocator.placement.plugins import Checks, Filter
from apportion.allocator.placement.shapes import Shape
from apportion.allocator.placement.state.columns import Mask, Rows
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.volume_index import usable_from
from apportion.proto.messages.pod_specs import Claim, NodeTerm, Requirement, Volume

# Before volumes had node affinity, these labels said where they were. Each maps to its newer name.
_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class VolumeBinding(Filter):
    name = "volumes"
    reads = "cluster"
    elementwise = True

    def key(self, pod: Shape) -> Hashable | None:
        return pod.claims or None

    def check(self, pod: Shape, rows: Rows) -> Checks:
        store = self.state.volumes
        for claim_id in pod.claims:
            claim = store.claims.get(claim_id)
            if claim and "ReadWriteOncePod" in claim.access_modes and store.in_use(claim_id):
                yield f"claim {claim_id} is ReadWriteOncePod, and another pod uses it", False
        yield from self.despite_pods(pod, rows)

    def despite_pods(self, pod: Shape, rows: Rows) -> Checks:
        store = self.state.volumes
        for claim_id in pod.claims:
            if defect := self._defect(claim_id):
                yield f"claim {claim_id} {defect}", False
            elif (claim := store.claims[claim_id]).volume:
                reached = self._within_reach(store.volumes[claim.volume])
                yield f"out of reach of volume {claim.volume}", reached[rows]
            else:
                yield f"no volume for claim {claim_id}", self._can_bind(claim)[rows]

    def may_object(self, pod: Shape) -> bool:
        """`check` takes each claim alone, but two may want the same volume."""
        return len(pod.claims) > 1

    def objection(self, pod: Shape, node: Node) -> str | None:
        if self.state.volumes.match(pod.claims, node) is None:
            return "too few volumes for all of the pod's claims"
        return None

    def eased(self, pod: Shape, events: ClusterEvents) -> bool:
        return events.storage_changed and bool(pod.claims)

    def _defect(self, claim_id: str) -> str:
        store = self.state.volumes
        claim = store.claims.get(claim_id)
        if claim is None:
            return "does not exist"
        if claim.defect:
            return claim.defect
        if claim.volume:
            return (
                "" if claim.volume in store.volumes else f"names volume {claim.volume}, which does not exist"
            )
        if store.waits_for_pod(claim):
            return ""
        if claim.storage_class is None:
            return "is unbound, names no storage class, and there is no default one"
        if claim.storage_class and claim.storage_class not in store.classes:
            return f"is unbound, and its storage class {claim.storage_class} does not exist"
        return "is unbound, and has no class that binds on first use"

    def _within_reach(self, volume: Volume) -> Mask:
        labels = self.nodes.labels
        reached = labels.matching(usable_from(volume))
        for key, newer in _ZONE_LABELS.items():
            if key in volume.labels:
                zones = tuple(zone.strip() for zone in volume.labels[key].split("__"))
                reached &= labels.matching(
                    [
                        NodeTerm(tuple(Requirement(each, "DoesNotExist") for each in _ZONE_LABELS)),
                        NodeTerm((Requirement(key, "In", zones),)),
                        NodeTerm((Requirement(key, "DoesNotExist"), Requirement(newer, "In", zones))),
                    ]
                )
        return reached

    def _can_bind(self, claim: Claim) -> Mask:
        store, labels = self.state.volumes, self.nodes.labels
        maker = store.classes[claim.storage_class or ""]
        can_make = labels.matching(maker.topologies) if maker.topologies else self.nodes.present
        if claim.node:
            named = NodeTerm(fields=(Requirement("metadata.name", "In", (claim.node,)),))
            return labels.matching([named] if maker.provisions else []) & can_make
        kept = store.kept_for(claim)
        found = labels.matching(usable_from(kept)) if kept else store.index(claim).largest >= claim.size
        return found | can_make if maker.provisions else found
