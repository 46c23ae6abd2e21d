"""Reading the manifest files that `place` and `submit` are given."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from apportion.allocator.cli.output import plain
from apportion.proto.errors import Refusal
from apportion.proto.kube import Manifests, read_manifests
from apportion.proto.kube.documents import MOST_CHARACTERS

_SUFFIXES = (".yaml", ".yml", ".json")


def read_files(paths: Sequence[Path]) -> Manifests:
    """A folder stands for the manifests in it, and `-` for standard input."""
    manifests = Manifests()
    for path in paths:
        inside = (
            sorted(each for each in path.iterdir() if each.suffix in _SUFFIXES) if path.is_dir() else [path]
        )
        for file in inside:
            name = "standard input" if str(file) == "-" else str(file)
            manifests.extend(read_manifests(_read_text(file, name), name), name)
    return manifests


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)


def _read_text(path: Path, name: str) -> str:
    try:
        with open(0 if str(path) == "-" else path, encoding="utf-8-sig") as file:
            return file.read(MOST_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise Refusal(f"{name}: it is not UTF-8 text; save it as that") from None
