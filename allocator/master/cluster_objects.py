"""Storage, namespaces, services and budgets: who may add, use and delete them, and how they are stored."""

from collections.abc import Iterator
from heapq import nsmallest
from typing import Any

from msgspec.structs import astuple

from apportion.allocator.master.access import Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.slices import Locked, Slices, chunks
from apportion.allocator.master.stored import Record, Stored
from apportion.proto import limits
from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.checks import check_objects, check_storage
from apportion.proto.messages.pods import (
    Claim,
    ClusterObjects,
    DeleteStorage,
    GetStorage,
    Pod,
    Storage,
    StorageClass,
    Volume,
    full_id,
)

_KINDS = "namespaces", "services", "budgets"
_AT_ONCE = 500


class StoredClaim(Record, frozen=True):
    """Under `claim/NAMESPACE/NAME`. Classes and volumes go as they are, under `class` and `volume`."""

    claim: Claim
    principal: str = ""


class StoredObject(Record, frozen=True):
    """Under `pod-object/KIND/ID`: one namespace, service or budget."""

    objects: ClusterObjects
    principal: str = ""


class Objects:
    """Classes, volumes and namespaces are operators'. A claim, a service or a budget is its maker's."""

    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self.locked = False
        self.mirrored: set[tuple[str, str]] = set()
        """The kinds and names of the storage that belongs to an external cluster."""
        self._cluster, self._placer = cluster, placer
        self._claim_owners: dict[str, str] = {}
        self._objects: dict[str, StoredObject] = {}

    def add(self, principal: Principal, storage: Storage, objects: ClusterObjects) -> Slices[None]:
        if storage.classes or storage.volumes:
            principal.check_whole_cluster()
        check_objects(objects)
        while self.locked:
            yield
        with Locked(self):
            yield from self._check(principal, storage, objects)
            # What an operator sets up is for anyone to use.
            owner = "" if _runs_cluster(principal) else principal.name
            for part in in_parts(storage):
                new = self._placer.volumes.unknown(part)
                self._claim_owners.update((claim.id, owner) for claim in new.claims)
                self._placer.add_storage(new)
                self.save()
                yield
            for kind, each in [(name, one) for name in _KINDS for one in getattr(objects, name)]:
                key = f"{kind}/{each.name if kind == 'namespaces' else each.id}"
                if self._may_change(principal, key):
                    self._objects[key] = stored = StoredObject(ClusterObjects(**{kind: (each,)}), owner)
                    self._placer.add_objects(stored.objects)
                    self._cluster.store(f"pod-object/{key}", stored)
                yield

    def _check(self, principal: Principal, storage: Storage, objects: ClusterObjects) -> Slices[None]:
        store, named = self._placer.volumes, dict[str, str]()
        known = len(store.classes) + len(store.volumes) + len(store.claims) + len(self._objects)
        if known + sum(map(len, (*astuple(storage), *astuple(objects)))) > limits.PENDING_PODS:
            raise Refusal(
                f"more classes, volumes and claims than the limit of {limits.PENDING_PODS}", "limit"
            )
        for part in in_parts(storage):
            check_storage(part)
            for claim in part.claims:
                self._check_claim(principal, claim)
                if claim.volume and named.setdefault(claim.volume, claim.id) != claim.id:
                    raise Refusal(f"two claims name volume {quote(claim.volume)}", "conflict")
            yield

    def trespass(self, principal_name: str, pod: Pod) -> str:
        for name in pod.claims:
            owner = self._claim_owners.get(f"{pod.namespace}/{name}")
            if owner and principal_name and owner != principal_name:
                return f"claim {quote(name)} belongs to another principal"
        return ""

    def delete(self, principal: Principal, command: DeleteStorage) -> Slices[None]:
        while self.locked:
            yield
        store = self._placer.volumes
        classes, volumes = dict.fromkeys(command.classes), dict.fromkeys(command.volumes)
        claims = dict.fromkeys(map(full_id, command.claims))
        names = (
            list(command.namespaces),
            list(map(full_id, command.services)),
            list(map(full_id, command.budgets)),
        )
        keys = {f"{kind}/{name}": None for kind, some in zip(_KINDS, names, strict=True) for name in some}
        others = any(self._claim_owners.get(each) != principal.name for each in claims)
        if classes or volumes or others or not all(self._may_change(principal, key) for key in keys):
            principal.check_whole_cluster()
        for kind, given, known in (
            ("storage class", classes, store.classes),
            ("volume", volumes, store.volumes),
            ("claim", claims, store.claims),
            ("object", keys, self._objects),
        ):
            if missing := [name for name in given if name not in known]:
                raise Refusal(f"there is no {kind} {quote(missing[0])}", "unknown")
        for claim_id in filter(store.in_use, claims):
            raise Refusal(f"claim {quote(claim_id)} is in use by a pod", "conflict")
        for name in volumes:
            claim = store.claims.get(store.volumes[name].claim)
            if claim and claim.volume == name and claim.id not in claims:
                raise Refusal(f"volume {quote(name)} is bound to claim {quote(claim.id)}", "conflict")
        store.remove(classes, volumes, claims)
        self._placer.remove_objects(*names)
        for claim_id in claims:
            self._claim_owners.pop(claim_id, None)
        for key in keys:
            del self._objects[key]
            self._cluster.store(f"pod-object/{key}", None)
        self.save()

    def page(self, principal: Principal, query: GetStorage) -> Storage:
        entries = (entry for entry in self._visible(principal) if entry[0] > query.after)
        found = nsmallest(query.limit, entries, key=lambda entry: entry[0])
        kinds = "class", "volume", "claim"
        return Storage(*(tuple(item for key, item in found if key.startswith(kind)) for kind in kinds))

    def save(self, everything: bool = False) -> None:
        """Store the storage that has changed."""
        store = self._placer.volumes
        tables: dict[str, dict[str, Any]] = {
            "class": store.classes,
            "volume": store.volumes,
            "claim": store.claims,
        }
        changed, store.changed = store.changed, {}
        if everything:
            changed = {(kind, name): None for kind, table in tables.items() for name in table}
            for key, stored in self._objects.items():
                self._cluster.store(f"pod-object/{key}", stored)
        for kind, name in changed if self._cluster.durable else ():
            item = tables[kind].get(name)
            if (kind, name) in self.mirrored or (
                kind == "volume" and item and ("claim", item.claim) in self.mirrored
            ):
                continue
            if kind == "claim" and item:
                item = StoredClaim(item, self._claim_owners[name])
            self._cluster.store(f"{kind}/{name}", item)

    def restore(self, stored: Stored) -> None:
        claims = [each for _, each in stored.table("claim", StoredClaim)]
        self._claim_owners = {each.claim.id: each.principal for each in claims}
        classes = tuple(each for _, each in stored.table("class", StorageClass))
        volumes = tuple(each for _, each in stored.table("volume", Volume))
        self._placer.add_storage(Storage(classes, volumes, tuple(each.claim for each in claims)))
        self._placer.volumes.changed = {}
        self._objects = dict(stored.table("pod-object", StoredObject))
        for each in self._objects.values():
            self._placer.add_objects(each.objects)

    def _may_change(self, principal: Principal, key: str) -> bool:
        if _runs_cluster(principal) or key.startswith("namespaces/"):
            return _runs_cluster(principal)
        return key not in self._objects or self._objects[key].principal == principal.name

    def _visible(self, principal: Principal) -> Iterator[tuple[str, Any]]:
        store, operator = self._placer.volumes, "operator" in principal.may
        yield from ((f"class/{name}", each) for name, each in store.classes.items())
        if operator:
            yield from ((f"volume/{name}", each) for name, each in store.volumes.items())
        for name, claim in store.claims.items():
            if operator or (name in self._claim_owners and principal.owns(self._claim_owners[name])):
                yield f"claim/{name}", claim

    def _check_claim(self, principal: Principal, claim: Claim) -> None:
        store = self._placer.volumes
        if old := store.claims.get(claim.id):
            principal.check_owns(self._claim_owners.get(claim.id, ""), f"claim {quote(claim.id)}")
            asks = [(each.size, each.access_modes, each.block) for each in (old, claim)]
            if claim.storage_class not in (None, old.storage_class) or asks[0] != asks[1]:
                raise Refusal(
                    f"claim {quote(claim.id)} already exists, and asks for something else", "conflict"
                )
        elif claim.volume:
            volume = store.volumes.get(claim.volume)
            if volume is None:
                principal.check_whole_cluster()  # Or else it could lie in wait for someone else's.
            elif volume.claim != claim.id and (volume.claim or not volume.available):
                raise Refusal(
                    f"claim {quote(claim.id)} names volume {quote(volume.name)}, which is taken", "conflict"
                )


def in_parts(storage: Storage) -> Iterator[Storage]:
    """Each small enough for one slice. Claims come last, so that they find their classes and volumes."""
    for kind in "classes", "volumes", "claims":
        for some in chunks(getattr(storage, kind), _AT_ONCE):
            yield Storage(**{kind: tuple(some)})


def _runs_cluster(principal: Principal) -> bool:
    return "operator" in principal.may and principal.roles is None
