"""Reading the manifest files that `place` and `submit` are given."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from apportion.proto.errors import Refusal, quote
from apportion.proto.kube.manifests import Context, Manifests
from apportion.proto.kube.reader import read_together

_SUFFIXES = (".yaml", ".yml", ".json")
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_CHARACTERS = 2**20


def read_files(
    paths: Sequence[Path],
    context: Context | None = None,
    snapshot: bool = False,
    progress: Callable[[int], None] = lambda _: None,
) -> Manifests:
    """A folder stands for the manifests in it, and `-` for standard input. `progress` hears of bytes read."""
    sources = ((_chunks(file, progress), _name(file)) for file in list_files(paths))
    return read_together(sources, context, snapshot)


def list_files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from sorted(each for each in path.iterdir() if each.suffix.lower() in _SUFFIXES)
        elif str(path).startswith("--") and not path.exists():  # Allowing `-` lets options through too.
            raise Refusal(f"there is no option {quote(str(path))}; --help lists them")
        else:
            yield path


def _name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def _chunks(path: Path, progress: Callable[[int], None]) -> Iterator[str]:
    """UTF-8 text, gzipped or not, a little at a time: a dump may have gigabytes."""
    with open(0 if str(path) == "-" else path, "rb") as file:
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        text, done = io.TextIOWrapper(data, "utf-8", newline="\n"), 0
        try:
            while chunk := text.read(_CHUNK_CHARACTERS):
                yield chunk
                before, done = done, file.tell() if file.seekable() else done + len(chunk)
                progress(done - before)
        except UnicodeDecodeError:
            raise Refusal("it is not UTF-8 text: save it as UTF-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Refusal(f"it is a damaged gzip file: {error}") from None
