"""Storage classes, volumes and claims, and binding the one to the other."""

from collections.abc import Iterable

from msgspec.structs import replace
from sortedcontainers import SortedList

from apportion.allocator.placement.bindings import Matches
from apportion.allocator.placement.state.attachments import Attachments, Disk
from apportion.allocator.placement.state.node import Node
from apportion.allocator.placement.state.nodes import Nodes
from apportion.allocator.placement.state.provisioning import MADE, can_make, make, reaches
from apportion.allocator.placement.state.volume_index import Need, VolumeIndex, usable_from
from apportion.proto.messages.pod_specs import Claim, Storage, StorageClass, Volume

_MOST_INDEXES = 64
_UNBOUND = Volume("", 0)


class Volumes:
    def __init__(self, nodes: Nodes) -> None:
        self.classes: dict[str, StorageClass] = {}
        self.volumes: dict[str, Volume] = {}
        self.claims: dict[str, Claim] = {}
        self.attachments = Attachments()
        self.changed: dict[tuple[str, str], None] = {}
        """Kinds and names, for whoever stores them to take."""
        self._nodes = nodes
        self._kept: dict[str, str] = {}
        """The names of volumes, by the claim that each names."""
        self._unbound: dict[str, None] = {}
        """New claims that do not wait for a pod, and have found no volume yet."""
        self._stocks: dict[Need, SortedList[tuple[int, str]]] = {}
        """The sizes and names of the volumes that such claims could have."""
        self._indexes: dict[Need, VolumeIndex] = {}
        self._indexed_at = nodes.version
        self._shared = False

    def overlay(self, nodes: Nodes) -> "Volumes":
        """It shares everything until it is first changed."""
        twin = Volumes.__new__(Volumes)
        vars(twin).update(vars(self), _nodes=nodes, _shared=True, changed={})
        return twin

    def emptied(self, nodes: Nodes) -> "Volumes":
        """An overlay in which no pod uses a claim."""
        twin = self.overlay(nodes)
        twin.attachments = Attachments()
        return twin

    def add(self, storage: Storage, bind: bool = True) -> None:
        """With `bind`, claims that do not wait for a pod get a volume at once, as a controller has it."""
        self._own()
        for storage_class in storage.classes:
            self.classes[storage_class.name] = storage_class
            self.changed["class", storage_class.name] = None
        for volume in storage.volumes:
            self._put_volume(volume.name, volume)
        default = next((each.name for each in reversed(self.classes.values()) if each.default), "")
        # A default class also serves the claims that have been waiting without one.
        waiting = [self.claims[claim_id] for claim_id in self._unbound] if storage.classes else []
        for claim in (*waiting, *storage.claims):
            classless = claim.storage_class is None
            self._put_claim(replace(claim, storage_class=default) if default and classless else claim)
            if claim.volume in self.volumes and not self.volumes[claim.volume].claim:
                self._put_volume(claim.volume, replace(self.volumes[claim.volume], claim=claim.id))
            if bind and not claim.volume and not self.waits_for_pod(self.claims[claim.id]):
                self._unbound[claim.id] = None
        if bind:
            more = storage.classes or storage.volumes
            self._bind_at_once(list(self._unbound) if more else [claim.id for claim in storage.claims])
        for claim_id in self.attachments.without_disk() if storage.classes else ():
            self.attachments.identify(claim_id, self.disk(claim_id))

    def remove(self, classes: Iterable[str], volumes: Iterable[str], claims: Iterable[str]) -> None:
        """A volume that was made for a claim goes with it. Any other holds its data, so is not used again."""
        self._own()
        claims = list(claims)
        for claim_id in claims:
            volume = self.volumes.get(self.claims[claim_id].volume)
            if volume and volume.claim == claim_id:
                self._put_volume(volume.name, replace(volume, claim="", available=False))
        self.drop(classes, volumes, claims)

    def drop(self, classes: Iterable[str], volumes: Iterable[str], claims: Iterable[str]) -> None:
        """Forget those that are known, and the volumes that were made for the claims, but no others."""
        self._own()
        claims = [claim_id for claim_id in claims if self.claims.pop(claim_id, None)]
        for claim_id in claims:
            self._unbound.pop(claim_id, None)
            self.changed["claim", claim_id] = None
        for name in filter(self.volumes.__contains__, (*volumes, *(MADE + each for each in claims))):
            self._put_volume(name, None)
        for name in filter(self.classes.__contains__, classes):
            del self.classes[name]
            self.changed["class", name] = None

    def unknown(self, storage: Storage) -> Storage:
        """Without the claims and the bound volumes that are here already, which stay as they are."""
        bound = {each.name for each in storage.volumes if self.volumes.get(each.name, _UNBOUND).claim}
        return Storage(
            storage.classes,
            tuple(volume for volume in storage.volumes if volume.name not in bound),
            tuple(claim for claim in storage.claims if claim.id not in self.claims),
        )

    def in_use(self, claim_id: str) -> bool:
        return claim_id in self.attachments.users

    def use(self, claim_ids: Iterable[str], row: int, pods: int) -> None:
        """Note that pods on a node have begun to use some claims or, if negative, have ceased to."""
        self._own()
        for claim_id in claim_ids:
            self.attachments.use(claim_id, self.disk(claim_id), row, pods)

    def disk(self, claim_id: str) -> Disk | None:
        """What a claim attaches to a node, if it has a CSI driver."""
        claim = self.claims.get(claim_id)
        if claim is None:
            return None
        if volume := self.volumes.get(claim.volume):
            return (volume.driver, volume.handle or volume.name) if volume.driver else None
        maker = self.classes.get(claim.storage_class or "")
        return (maker.driver, MADE + claim_id) if maker and maker.driver else None

    def waits_for_pod(self, claim: Claim) -> bool:
        storage_class = self.classes.get(claim.storage_class or "")
        return storage_class is not None and storage_class.wait_for_consumer

    def kept_for(self, claim: Claim) -> Volume | None:
        """The volume that names an unbound claim. If there is one, the claim may have no other."""
        volume = self.volumes.get(self._kept.get(claim.id, ""))
        if volume is None or volume.size < claim.size:
            return None
        alike = (volume.storage_class, volume.block) == (claim.storage_class or "", claim.block)
        return volume if alike else None

    def index(self, claim: Claim) -> VolumeIndex:
        """The unbound volumes that would serve a claim, but for their size."""
        need = Need.of(claim)
        self._drop_stale_indexes()
        index = self._indexes.get(need)
        if index is None:
            if len(self._indexes) == _MOST_INDEXES:
                del self._indexes[next(iter(self._indexes))]
            index = self._indexes[need] = VolumeIndex(self._nodes, need, self.volumes.values())
        return index

    def match(self, claim_ids: Iterable[str], node: Node) -> Matches | None:
        """How the unbound ones among these claims would bind on a node: the smallest choose first."""
        claims = [claim for each in claim_ids if (claim := self.claims.get(each)) and not claim.volume]
        found: list[tuple[Claim, Volume | None]] = []
        for claim in sorted(filter(self.waits_for_pod, claims), key=lambda claim: claim.size):
            volume = self._find(claim, node, [taken.name for _, taken in found if taken])
            if volume is None and not can_make(self._class_of(claim), claim, node):
                return None
            found.append((claim, volume))
        return found

    def bind(self, claim_ids: Iterable[str], node: Node) -> Matches:
        """Bind the unbound ones among these claims for a pod on the node, if all of them can be."""
        self._own()
        found = self.match(claim_ids, node) or []
        for claim, volume in found:
            self._bind(claim, volume or make(self._class_of(claim), claim, node))
        return found

    def unbind(self, found: Matches) -> None:
        """Take back what `bind` did, but for claims that have gone or that a pod uses."""
        self._own()
        for claim, volume in found:
            bound = self.claims.get(claim.id)
            if (
                bound
                and bound.volume == (volume.name if volume else MADE + claim.id)
                and not self.in_use(claim.id)
            ):
                self._put_volume(bound.volume, volume)
                self._put_claim(claim)

    def _own(self) -> None:
        if self._shared:
            self.classes, self.volumes, self.claims = (
                dict(self.classes),
                dict(self.volumes),
                dict(self.claims),
            )
            self._kept, self._unbound, self._stocks = dict(self._kept), dict(self._unbound), {}
            self._indexes = {need: index.copy() for need, index in self._indexes.items()}
            self.attachments, self._shared = self.attachments.copy(), False

    def _class_of(self, claim: Claim) -> StorageClass:
        return self.classes[claim.storage_class or ""]

    def _find(self, claim: Claim, node: Node, taken: list[str]) -> Volume | None:
        if claim.node:
            return None
        if kept := self.kept_for(claim):
            return kept if reaches(usable_from(kept), node) else None
        name = self.index(claim).smallest(claim.size, node.row, taken)
        return None if name is None else self.volumes[name]

    def _bind_at_once(self, claim_ids: list[str]) -> None:
        for claim in map(self.claims.__getitem__, filter(self._unbound.__contains__, claim_ids)):
            maker = self.classes.get(claim.storage_class or "")
            if claim.volume or self.waits_for_pod(claim):
                del self._unbound[claim.id]
                continue
            large_enough = self._stock(Need.of(claim)).irange((claim.size, ""))
            volume = self.kept_for(claim) or next((self.volumes[name] for _, name in large_enough), None)
            if volume is None and maker and maker.provisions:
                volume = make(maker, claim, None)
            if volume is not None:
                self._bind(claim, volume)
                del self._unbound[claim.id]

    def _stock(self, need: Need) -> "SortedList[tuple[int, str]]":
        if need not in self._stocks:
            if len(self._stocks) == _MOST_INDEXES:
                del self._stocks[next(iter(self._stocks))]
            self._stocks[need] = SortedList((v.size, v.name) for v in self.volumes.values() if need.met_by(v))
        return self._stocks[need]

    def _bind(self, claim: Claim, volume: Volume) -> None:
        self._put_volume(volume.name, replace(volume, claim=claim.id))
        self._put_claim(replace(claim, volume=volume.name))

    def _put_claim(self, claim: Claim) -> None:
        claim_id = claim.id
        self.claims[claim_id] = claim
        self.changed["claim", claim_id] = None
        self._identify(claim_id)

    def _identify(self, claim_id: str) -> None:
        if claim_id in self.attachments.users:
            self.attachments.identify(claim_id, self.disk(claim_id))

    def _put_volume(self, name: str, volume: Volume | None) -> None:
        old = self.volumes.pop(name, None)
        if old and self._kept.get(old.claim) == name:
            del self._kept[old.claim]
        if volume:
            self.volumes[name] = volume
            if volume.claim:
                self._kept[volume.claim] = name
                self._identify(volume.claim)
        self.changed["volume", name] = None
        for need, stock in self._stocks.items():
            if old:
                stock.discard((old.size, name))
            if volume and need.met_by(volume):
                stock.add((volume.size, name))
        self._drop_stale_indexes()
        for need, index in self._indexes.items():
            if old and need.met_by(old):
                index.remove(old)
            if volume and need.met_by(volume):
                index.add(volume)

    def _drop_stale_indexes(self) -> None:
        if self._indexed_at != self._nodes.version:
            self._indexes, self._indexed_at = {}, self._nodes.version
