"""Changing weights and quota, and rescinding the offers that were made under the old ones."""

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.stored import StoredWeight
from apportion.proto.messages.operators import SetQuotas, SetWeights


def set_weights(cluster: Cluster, peer: Peer, command: SetWeights) -> None:
    allocator = cluster.allocator
    for role, weight in command.weights.items():
        allocator.check_weight(role, weight)
    peer.principal.check_roles(command.weights)
    before = allocator.weights()
    changed = [role for role, weight in command.weights.items() if weight != before.get(role, 1.0)]
    for role, weight in command.weights.items():
        allocator.set_weight(role, weight)
        cluster.store(f"weight/{role}", StoredWeight(weight))
    if any(map(allocator.role_in_use, changed)):
        outstanding = (allocator.offers_of(framework_id).values() for framework_id in cluster.frameworks)
        offers.rescind(cluster, (offer for held in outstanding for offer in held))
    cluster.note("weights set", roles=list(command.weights)[:10], principal=peer.principal.name)


def set_quotas(cluster: Cluster, peer: Peer, command: SetQuotas) -> None:
    roles = [quota.role for quota in command.quotas]
    peer.principal.check_roles(roles)
    cluster.allocator.check_quotas(command.quotas, command.force)
    cluster.allocator.set_quotas(command.quotas)
    for quota in command.quotas:
        cluster.store(f"quota/{quota.role}", quota if quota.guarantees or quota.limits else None)
    offers.rescind(cluster, cluster.allocator.offers_against_quota(roles))
    cluster.pods.quota_changed()
    cluster.note("quota set", roles=roles[:10], principal=peer.principal.name)
