"""Reading the manifest files that `place` and `submit` are given."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.manifests import Manifests, read_together
from apportion.proto.tables import read_file

_SUFFIXES = (".yaml", ".yml", ".json")


def read_files(paths: Sequence[Path], priorities: Mapping[str, int] | None = None) -> Manifests:
    """A folder stands for the manifests in it, and `-` for standard input."""
    sources = (
        (read_file(file), "standard input" if str(file) == "-" else str(file)) for file in _files(paths)
    )
    return read_together(sources, priorities or {})


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES)
        elif str(path).startswith("--") and not path.exists():  # Allowing `-` lets options through too.
            raise Refusal(f"there is no option {quote(str(path))}; --help lists them")
        else:
            yield path
