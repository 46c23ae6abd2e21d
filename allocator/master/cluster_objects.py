"""Storage, namespaces, services and budgets: who may add, use and delete them, and how they are stored."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from heapq import nsmallest
from typing import Any, TypeVar

from msgspec.structs import astuple

from apportion.allocator.master.access import Principal
from apportion.allocator.master.cluster import Cluster
from apportion.allocator.master.placer import Placer
from apportion.allocator.master.slices import Locked, Slices, chunks, finish
from apportion.allocator.master.state.intents import intending, unfinished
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
_Whole = TypeVar("_Whole", Storage, ClusterObjects)


class StoredClaim(Record, frozen=True):
    """Under `claim/NAMESPACE/NAME`. Classes and volumes go as they are, under `class` and `volume`."""

    claim: Claim
    principal: str = ""


class StoredObject(Record, frozen=True):
    """Under `pod-object/KIND/ID`: one namespace, service or budget."""

    objects: ClusterObjects
    principal: str = ""


class StoredDeletion(Record, frozen=True):
    """Under `object-deletion/ID`, while these are being deleted. The keys are those of `DeleteStorage`."""

    names: dict[str, list[str]]


class Objects:
    """Classes, volumes and namespaces are operators'. A claim, a service or a budget is its maker's."""

    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self.locked = False
        self.deleting = False
        """No pod is placed meanwhile, so that what was found unused stays so."""
        self.mirrored: set[tuple[str, str]] = set()
        """The kinds and names of the storage that belongs to an external cluster."""
        self._cluster, self._placer = cluster, placer
        self._claim_owners: dict[str, str] = {}
        self._objects: dict[str, StoredObject] = {}

    def add(self, principal: Principal, storage: Storage, objects: ClusterObjects) -> Slices[None]:
        if storage.classes or storage.volumes:
            principal.check_whole_cluster()
        for some in in_parts(objects):
            check_objects(some)
            yield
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
        with Locked(self):
            doomed = yield from self._find(principal, command)
            self.deleting = True
            try:
                yield from self._check_unused(doomed["claims"], doomed["volumes"])
                deletion = StoredDeletion({kind: list(names) for kind, names in doomed.items() if names})
                with intending(self._cluster, "object-deletion", deletion):
                    yield from self._remove_all(deletion)
            finally:
                self.deleting = False

    def _find(self, principal: Principal, command: DeleteStorage) -> Slices[dict[str, dict[str, None]]]:
        """The full names of each kind, all of which exist and are the principal's to delete."""
        store, found = self._placer.volumes, dict[str, dict[str, None]]()
        for kind in "classes", "volumes", "claims", *_KINDS:
            names = found[kind] = {}
            for given in getattr(command, kind):
                name = full_id(given) if kind in ("claims", "services", "budgets") else given
                owned = kind == "claims" and self._claim_owners.get(name) == principal.name
                if not (owned or (kind in _KINDS and self._may_change(principal, f"{kind}/{name}"))):
                    principal.check_whole_cluster()
                names[name] = None
                yield
        yield from _check_known("storage class", found["classes"], store.classes)
        yield from _check_known("volume", found["volumes"], store.volumes)
        yield from _check_known("claim", found["claims"], store.claims)
        keys = (f"{kind}/{name}" for kind in _KINDS for name in found[kind])
        yield from _check_known("object", keys, self._objects)
        return found

    def _check_unused(self, claims: dict[str, None], volumes: dict[str, None]) -> Slices[None]:
        store = self._placer.volumes
        for claim_id in claims:
            if store.in_use(claim_id):
                raise Refusal(f"claim {quote(claim_id)} is in use by a pod", "conflict")
            yield
        for volume in filter(None, map(store.volumes.get, volumes)):
            claim = store.claims.get(volume.claim)
            if claim and claim.volume == volume.name and claim.id not in claims:
                raise Refusal(f"volume {quote(volume.name)} is bound to claim {quote(claim.id)}", "conflict")
            yield

    def _remove_all(self, deletion: StoredDeletion) -> Slices[None]:
        # Claims go first, so that none is ever without its volume.
        for kind in "claims", "volumes", "classes", *_KINDS:
            for some in chunks(deletion.names.get(kind, ()), _AT_ONCE):
                self._remove(kind, some)
                yield

    def _remove(self, kind: str, names: Sequence[str]) -> None:
        store = self._placer.volumes
        if kind in _KINDS:
            self._placer.remove_objects(*(names if each == kind else () for each in _KINDS))
            for name in names:
                self._objects.pop(f"{kind}/{name}", None)
                self._cluster.store(f"pod-object/{kind}/{name}", None)
            return
        if kind == "claims":
            store.remove((), (), filter(store.claims.__contains__, names))  # A bridge may have been first.
            for name in names:
                self._claim_owners.pop(name, None)
        else:
            store.remove(names if kind == "classes" else (), names if kind == "volumes" else (), ())
        self.save()

    def page(self, principal: Principal, query: GetStorage) -> Storage:
        """In the order of `KIND/NAME`."""
        found, room = dict[str, tuple[Any, ...]](), query.limit
        for kind, table in sorted(self._visible(principal).items()):
            prefix = f"{kind}/"
            if room and (query.after < prefix or query.after.startswith(prefix)):
                after = query.after.removeprefix(prefix) if query.after > prefix else ""
                found[kind] = tuple(table[name] for name in nsmallest(room, filter(after.__lt__, table)))
                room -= len(found[kind])
        return Storage(*(found.get(kind, ()) for kind in ("class", "volume", "claim")))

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
        for deletion in unfinished(self._cluster, stored, "object-deletion", StoredDeletion):
            finish(self._remove_all(deletion))

    def _may_change(self, principal: Principal, key: str) -> bool:
        if _runs_cluster(principal) or key.startswith("namespaces/"):
            return _runs_cluster(principal)
        return key not in self._objects or self._objects[key].principal == principal.name

    def _visible(self, principal: Principal) -> dict[str, Mapping[str, Any]]:
        store = self._placer.volumes
        if "operator" in principal.may:
            return {"class": store.classes, "volume": store.volumes, "claim": store.claims}
        own = (name for name, owner in self._claim_owners.items() if principal.owns(owner))
        claims = {name: store.claims[name] for name in own if name in store.claims}
        return {"class": store.classes, "claim": claims}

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


def in_parts(whole: _Whole) -> Iterator[_Whole]:
    """Each small enough for one slice. Claims come last, so that they find their classes and volumes."""
    for kind in whole.__struct_fields__:
        for some in chunks(getattr(whole, kind), _AT_ONCE):
            yield type(whole)(**{kind: tuple(some)})


def _check_known(what: str, names: Iterable[str], known: Container[str]) -> Slices[None]:
    for name in names:
        if name not in known:
            raise Refusal(f"there is no {what} {quote(name)}", "unknown")
        yield


def _runs_cluster(principal: Principal) -> bool:
    return "operator" in principal.may and principal.roles is None
