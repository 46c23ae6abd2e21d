"""Changing weights and quota, and rescinding the offers that were made under the old ones."""

from collections import defaultdict

from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import frameworks
from apportion.allocator.master.slices import Slices
from apportion.allocator.master.stored import StoredWeight
from apportion.proto.messages.operators import SetQuotas, SetWeights


def set_weights(cluster: Cluster, peer: Peer, command: SetWeights) -> Slices[None]:
    allocator = cluster.allocator
    for role, weight in command.weights.items():
        allocator.check_weight(role, weight)
        peer.principal.check_roles([role])
        yield
    before, matters = allocator.weights(), False
    for role, weight in command.weights.items():
        matters = matters or (weight != before.get(role, 1.0) and allocator.role_in_use(role))
        allocator.set_weight(role, weight)
        cluster.store(f"weight/{role}", StoredWeight(weight))
        yield
    cluster.pods.quota_changed()
    if matters:
        yield from _rescind(cluster, {each: list(allocator.offers_of(each)) for each in cluster.frameworks})


def set_quotas(cluster: Cluster, peer: Peer, command: SetQuotas) -> Slices[None]:
    roles = [quota.role for quota in command.quotas]
    peer.principal.check_roles(roles)
    cluster.allocator.check_quotas(command.quotas, command.force)
    cluster.allocator.set_quotas(command.quotas)
    for quota in command.quotas:
        cluster.store(f"quota/{quota.role}", quota if quota.guarantees or quota.limits else None)
    cluster.pods.quota_changed()
    yield
    by_framework: defaultdict[str, list[int]] = defaultdict(list)
    for offer in cluster.allocator.offers_against_quota(roles):
        by_framework[offer.framework_id].append(offer.id)
    yield from _rescind(cluster, by_framework)


def save_all(cluster: Cluster) -> None:
    for role, weight in cluster.allocator.weights().items():
        cluster.store(f"weight/{role}", StoredWeight(weight))
    for quota in cluster.allocator.quotas():
        cluster.store(f"quota/{quota.role}", quota)


def _rescind(cluster: Cluster, by_framework: dict[str, list[int]]) -> Slices[None]:
    for framework_id, offer_ids in by_framework.items():
        if (framework := cluster.frameworks.get(framework_id)) is not None:
            yield from frameworks.rescind(cluster, framework, offer_ids)
        yield
