"""Changing weights and quota, and rescinding the offers that were made under the old ones."""

from apportion.allocator.master import offers
from apportion.allocator.master.access import Peer
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.commands import frameworks
from apportion.allocator.master.slices import Locked, Slices
from apportion.proto.messages.operators import SetQuotas, SetWeights


def set_weights(cluster: Cluster, peer: Peer, command: SetWeights) -> Slices[None]:
    allocator = cluster.allocator
    for role, weight in command.weights.items():
        allocator.check_weight(role, weight)
        peer.principal.check_roles([role])
        yield
    while cluster.quotas.locked:
        yield
    with Locked(cluster.quotas):
        matters = yield from cluster.quotas.reweigh(command.weights)
    cluster.pods.quota_changed()
    outstanding = {each: list(allocator.offers_of(each)) for each in cluster.frameworks} if matters else {}
    for framework_id, offer_ids in outstanding.items():
        if (framework := cluster.frameworks.get(framework_id)) is not None:
            yield from frameworks.rescind(cluster, framework, offer_ids)
        yield


def set_quotas(cluster: Cluster, peer: Peer, command: SetQuotas) -> Slices[None]:
    roles = [quota.role for quota in command.quotas]
    for role in roles:
        peer.principal.check_roles([role])
        yield
    while cluster.quotas.locked:
        yield
    with Locked(cluster.quotas):
        yield from cluster.allocator.check_quotas_in_slices(command.quotas, command.force)
        yield from cluster.quotas.change(command.quotas)
    cluster.pods.quota_changed()
    for against in cluster.allocator.offers_against_quota(roles):
        offers.rescind(cluster, against)
        yield
