"""Which build is in use: the compiled modules, or the plain Python that they were compiled from.

Python prefers a compiled module to its source, even to one that was edited since. So the compiled modules
are used only while all of their sources are as they were, and `APPORTION_PLAIN` is not set.
"""

import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_STAMP = _ROOT / "proto" / "compiled-from.txt"


class _SourceFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("apportion.")):
            return None
        types = Path(path[0], name.rpartition(".")[2] + ".pxd")
        return spec_from_file_location(name, types.with_suffix(".py")) if types.exists() else None


def _is_compiled() -> bool:
    if os.environ.get("APPORTION_PLAIN") or not _STAMP.exists():
        return False
    suffix, *lines = _STAMP.read_text(encoding="utf-8").splitlines()
    for line in lines:
        checksum, _, name = line.partition(" ")
        source = _ROOT / name
        if not (source.exists() and zlib.crc32(source.read_bytes()) == int(checksum)):
            advice = "install again to compile it, or set APPORTION_PLAIN=1"
            print(f"apportion: {name} has changed, so plain Python is running: {advice}", file=sys.stderr)
            return False
    return suffix in EXTENSION_SUFFIXES


BUILD = "compiled" if _is_compiled() else "plain Python"

if BUILD != "compiled":
    sys.meta_path.insert(0, _SourceFinder)
