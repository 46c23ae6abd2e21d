"""The Kubernetes objects in a file: several documents, lists, or the output of `kubectl get`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.documents import read_documents


class KubeObject(NamedTuple):
    kind: str
    plain: dict[str, Any]
    source_name: str
    name_in_messages: str

    @property
    def place(self) -> str:
        return f"{self.source_name}: {self.name_in_messages}"


def read_objects(text: str, source_name: str) -> Iterator[KubeObject]:
    stack = [(document, "", f"document {n}") for n, document in enumerate(read_documents(text), 1)][::-1]
    while stack:
        plain, implied_kind, place = stack.pop()
        if plain is None:
            continue
        kind = plain.get("kind", implied_kind) if isinstance(plain, dict) else "List"
        if not (kind and isinstance(kind, str) and isinstance(plain, dict | list)):
            raise Refusal(f"{place}: kind: it is missing, so this is not a Kubernetes object")
        if isinstance(plain, dict) and not kind.endswith("List"):
            yield KubeObject(kind, plain, source_name, _name_in_messages(kind, plain.get("metadata"), place))
            continue
        items = plain if isinstance(plain, list) else plain.get("items", [])
        if not isinstance(items, list):
            raise Refusal(f"{place}: items: expected a list")
        numbered = reversed(list(enumerate(items, 1)))
        stack += [(item, kind.removesuffix("List"), f"{place[:80]}, item {n}") for n, item in numbered]


def _name_in_messages(kind: str, metadata: object, place: str) -> str:
    kind = quote(kind)[1:-1]
    if not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str):
        return f"{kind} in {place}"
    namespace = metadata.get("namespace")
    return f"{kind} {quote(f'{namespace}/{name}' if isinstance(namespace, str) else name)}"
