"""Who may add, use and delete storage. Classes and volumes are operators'; a claim is its maker's."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import Any

from apportion.allocator.master.access import Peer, Principal
from apportion.allocator.master.pods.pods import Pods
from apportion.allocator.master.queries import check_page
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_storage
from apportion.proto.messages.pods import Claim, DeleteStorage, GetStorage, Pod, Storage, full_id


def add(pods: Pods, principal: Principal, storage: Storage) -> None:
    if storage.classes or storage.volumes:
        principal.check_whole_cluster()
    elif "operator" not in principal.may:
        principal.check_part("framework")
    check_storage(storage)
    store = pods.placer.volumes
    known = len(store.classes) + len(store.volumes) + len(store.claims)
    if known + len(storage.classes) + len(storage.volumes) + len(storage.claims) > limits.PENDING_PODS:
        raise Refusal(f"more classes, volumes and claims than the limit of {limits.PENDING_PODS}", "limit")
    named: dict[str, str] = {}
    for claim in storage.claims:
        _check_claim(pods, principal, claim)
        if claim.volume and named.setdefault(claim.volume, claim.id) != claim.id:
            raise Refusal(f"two claims name volume {quote(claim.volume)}", "conflict")
    new = store.unknown(storage)
    # What an operator sets up is for anyone to use.
    owner = "" if "operator" in principal.may and principal.roles is None else principal.name
    pods.claim_owners.update((claim.id, owner) for claim in new.claims)
    pods.placer.add_storage(new)
    pods.save_storage()


def trespass(pods: Pods, principal_name: str, pod: Pod) -> str:
    for name in pod.claims:
        owner = pods.claim_owners.get(f"{pod.namespace}/{name}")
        if owner and principal_name and owner != principal_name:
            return f"claim {quote(name)} belongs to another principal"
    return ""


def delete(pods: Pods, peer: Peer, command: DeleteStorage) -> None:
    principal, store = peer.principal, pods.placer.volumes
    classes, volumes = dict.fromkeys(command.classes), dict.fromkeys(command.volumes)
    claims = dict.fromkeys(map(full_id, command.claims))
    if classes or volumes or any(pods.claim_owners.get(each) != principal.name for each in claims):
        principal.check_whole_cluster()
    for kind, names, known in (
        ("storage class", classes, store.classes),
        ("volume", volumes, store.volumes),
        ("claim", claims, store.claims),
    ):
        if missing := [name for name in names if name not in known]:
            raise Refusal(f"there is no {kind} {quote(missing[0])}", "unknown")
    for claim_id in filter(store.in_use, claims):
        raise Refusal(f"claim {quote(claim_id)} is in use by a pod", "conflict")
    for name in volumes:
        claim = store.claims.get(store.volumes[name].claim)
        if claim and claim.volume == name and claim.id not in claims:
            raise Refusal(f"volume {quote(name)} is bound to claim {quote(claim.id)}", "conflict")
    store.remove(classes, volumes, claims)
    for claim_id in claims:
        del pods.claim_owners[claim_id]
    pods.save_storage()


def page(pods: Pods, peer: Peer, command: GetStorage) -> Storage:
    check_page(command.limit)
    if "operator" not in peer.principal.may:
        peer.principal.check_part("framework")
    entries = (entry for entry in _visible(pods, peer.principal) if entry[0] > command.after)
    found = nsmallest(command.limit, entries, key=lambda entry: entry[0])
    return Storage(
        *(tuple(item for key, item in found if key.startswith(kind)) for kind in ("class", "volume", "claim"))
    )


def _visible(pods: Pods, principal: Principal) -> Iterator[tuple[str, Any]]:
    if not pods.in_use:
        return
    store, operator = pods.placer.volumes, "operator" in principal.may
    yield from ((f"class/{name}", each) for name, each in store.classes.items())
    if operator:
        yield from ((f"volume/{name}", each) for name, each in store.volumes.items())
    for name, claim in store.claims.items():
        if operator or principal.owns(pods.claim_owners[name]):
            yield f"claim/{name}", claim


def _check_claim(pods: Pods, principal: Principal, claim: Claim) -> None:
    store = pods.placer.volumes
    if old := store.claims.get(claim.id):
        principal.check_owns(pods.claim_owners[claim.id], f"claim {quote(claim.id)}")
        same_class = claim.storage_class in (None, old.storage_class)
        if not same_class or (old.size, old.access_modes, old.block) != (
            claim.size,
            claim.access_modes,
            claim.block,
        ):
            raise Refusal(f"claim {quote(claim.id)} already exists, and asks for something else", "conflict")
    elif claim.volume:
        volume = store.volumes.get(claim.volume)
        if volume is None:
            principal.check_whole_cluster()  # Or else it could lie in wait for someone else's.
        elif volume.claim != claim.id and (volume.claim or not volume.available):
            raise Refusal(
                f"claim {quote(claim.id)} names volume {quote(volume.name)}, which is taken", "conflict"
            )
