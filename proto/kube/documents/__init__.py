"""The documents in a text, be it YAML or JSON."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from apportion.proto.errors import Refusal
from apportion.proto.kube.documents.json_text import JsonReader, NotJson

Text = str | Iterable[str]
"""Whole, or in chunks of a megabyte or more."""


def read_documents(text: Text) -> Iterable[Any]:
    """Plain data, for `schema.convert`. Scalars are text, None, JSON's booleans, or `Spelt`."""
    chunks = iter([text] if isinstance(text, str) else text)
    first, second = next(chunks, "").removeprefix("\ufeff"), next(chunks, "")
    if not first.lstrip().startswith(("{", "[")):
        return _read_yaml(chain([first, second], chunks))
    if second:
        return JsonReader(chain([first, second], chunks)).documents()
    try:
        return JsonReader(iter([first])).whole_documents()
    except NotJson as refusal:
        try:
            return _read_yaml(iter([first]))  # YAML's flow style starts as JSON does.
        except Refusal as other:
            raise (other if other.code == "limit" else refusal) from None


def _read_yaml(chunks: Iterator[str]) -> list[Any]:
    from apportion.proto.kube.documents.yaml_text import read_yaml  # PyYAML is slow to import.

    return read_yaml(chunks)
