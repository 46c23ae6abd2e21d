"""The Kubernetes objects in a file: several documents, lists, or the output of `kubectl get`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.documents import Text, read_documents
from apportion.proto.kube.mending import Spelt
from apportion.proto.kube.schema import located

# Other projects use these names too.
_CORE_KINDS = frozenset(("Namespace", "Node", "Pod", "Service"))


class KubeObject(NamedTuple):
    kind: str
    plain: dict[str, Any]
    source_name: str
    position: str

    @property
    def qualified_kind(self) -> str:
        """With its API group where the kind alone would mislead, as in `Job.batch.volcano.sh`."""
        group = str(self.plain.get("apiVersion", "")).rpartition("/")[0]
        foreign = "." in group and (self.kind in _CORE_KINDS or self.kind == "Job")
        return f"{self.kind}.{group}" if foreign else self.kind

    @property
    def place(self) -> str:
        """What messages call it."""
        kind, metadata = quote(self.kind)[1:-1], self.plain.get("metadata")
        if not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str | Spelt):
            return f"{self.source_name}: {kind} in {self.position}"
        namespace = metadata.get("namespace")
        return f"{self.source_name}: {kind} {quote(f'{namespace}/{name}' if namespace else str(name))}"


def read_objects(text: Text, source_name: str) -> Iterator[KubeObject]:
    with located(source_name):
        for number, document in enumerate(read_documents(text), 1):
            yield from _objects_in(document, "", source_name, f"document {number}")


def _objects_in(plain: Any, implied_kind: str, source_name: str, position: str) -> Iterator[KubeObject]:
    if plain is None:
        return
    kind = (plain.get("kind") or implied_kind) if isinstance(plain, dict) else "List"
    if not (kind and isinstance(kind, str) and isinstance(plain, dict | list)):
        raise Refusal(f"{position}: kind: it is missing, so this is not a Kubernetes object")
    if isinstance(plain, dict) and not kind.endswith("List"):
        yield KubeObject(kind, plain, source_name, position)
        return
    items = plain if isinstance(plain, list) else plain.get("items") or []
    if not isinstance(items, list | Iterator):
        raise Refusal(f"{position}: items: expected a list")
    for number, item in enumerate(items, 1):
        yield from _objects_in(
            item, kind.removesuffix("List"), source_name, f"{position[:80]}, item {number}"
        )
