"""Binding a pod's claims first. We name the volume or the node, and controllers do the rest."""

from collections.abc import Callable

import trio

from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import Api
from apportion.agents.kube.cluster import Cluster, Identity
from apportion.agents.kube.pods import KubePod
from apportion.proto.errors import Refusal
from apportion.proto.messages.external import Assignment
from apportion.proto.messages.pod_specs import Pod
from apportion.proto.selectors import node_matches

_PATIENCE_SECONDS = 600
_LOOK_SECONDS = 0.1


def unbound_claims(cluster: Cluster, pod: KubePod) -> list[str]:
    ids = (f"{pod.spec.namespace}/{name}" for name in pod.spec.claims)
    return [
        each
        for each in ids
        if not (claim := cluster.claims.items.get(each)) or claim.defect or not claim.volume
    ]


def take_back(cluster: Cluster, assignment: Assignment) -> None:
    """The daemon counts these as bound, until it hears again how they stand."""
    for claim_id, volume in assignment.volumes.items():
        cluster.claims.touch(claim_id)
        if volume:
            cluster.volumes.touch(volume)


async def bind_claims(
    api: Api, cluster: Cluster, pod: KubePod, assignment: Assignment, wanted: Callable[[], bool]
) -> None:
    """Returns once they are bound, or are no longer `wanted`."""
    versions = {claim_id: _progress(cluster, claim_id, assignment)[1] for claim_id in assignment.volumes}
    for claim_id, volume in assignment.volumes.items():
        if volume:
            await _give_volume(api, cluster, claim_id, volume)
        else:
            await _select_node(api, cluster, claim_id, assignment.node)
    deadline = trio.current_time() + _PATIENCE_SECONDS
    while wanted() and (waiting := unbound_claims(cluster, pod)):
        for claim_id in waiting:
            asked, version = _progress(cluster, claim_id, assignment)
            # Taking our request away is how a provisioner says that it cannot make the volume there.
            if claim_id not in cluster.claims.items or (
                not asked and version != versions.get(claim_id, version)
            ):
                raise Refusal(f"the binding of claim {claim_id} was withdrawn", "conflict")
        if trio.current_time() > deadline:
            raise Refusal(f"claim {waiting[0]} was not bound in {_PATIENCE_SECONDS} s", "conflict")
        await trio.sleep(_LOOK_SECONDS)
    if wanted():
        _check_reach(cluster, assignment)


def _check_reach(cluster: Cluster, assignment: Assignment) -> None:
    """A controller may have bound another volume than the one that was planned."""
    node = cluster.nodes.items[assignment.node]
    for claim in filter(None, map(cluster.claims.items.get, assignment.volumes)):
        volume = cluster.volumes.items.get(claim.volume)
        if volume and not node_matches(Pod("", node_affinity=volume.node_affinity), node):
            raise Refusal(f"volume {volume.name} cannot be used there", "conflict")


def _progress(cluster: Cluster, claim_id: str, assignment: Assignment) -> tuple[bool, Identity | None]:
    """Whether our request shows in the volume or claim that takes it, and which version of that we have."""
    if name := assignment.volumes.get(claim_id):
        volume = cluster.volumes.items.get(name)
        return bool(volume and volume.claim == claim_id), cluster.volumes.identities.get(name)
    claim = cluster.claims.items.get(claim_id)
    return bool(claim and claim.node == assignment.node), cluster.claims.identities.get(claim_id)


async def _give_volume(api: Api, cluster: Cluster, claim_id: str, name: str) -> None:
    volume, claim = cluster.volumes.items.get(name), cluster.claims.items.get(claim_id)
    if not (volume and claim and volume.claim in ("", claim_id)):
        raise Refusal(f"volume {name} is no longer free for claim {claim_id}", "conflict")
    if not volume.claim:
        uid = cluster.claims.identities[claim_id].uid
        reference = {
            "apiVersion": "v1",
            "kind": kinds.CLAIM.name,
            "namespace": claim.namespace,
            "name": claim.name,
            "uid": uid,
        }
        metadata = {
            "resourceVersion": cluster.volumes.identities[name].version,
            "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"},
        }
        await api.request(
            "PATCH", kinds.VOLUME.path(name), {"metadata": metadata, "spec": {"claimRef": reference}}
        )


async def _select_node(api: Api, cluster: Cluster, claim_id: str, node: str) -> None:
    claim = cluster.claims.items.get(claim_id)
    if not (claim and claim.node in ("", node)):
        raise Refusal(f"claim {claim_id} is gone, or is being made for another node", "conflict")
    if not (claim.node or claim.volume):
        metadata = {
            "resourceVersion": cluster.claims.identities[claim_id].version,
            "annotations": {"volume.kubernetes.io/selected-node": node},
        }
        await api.request("PATCH", kinds.CLAIM.path(claim_id), {"metadata": metadata})
