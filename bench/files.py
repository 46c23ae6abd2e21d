"""The files that commands are given: reading them, and never writing over them."""

import gzip
import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from apportion.proto.errors import Refusal

FILE_BYTES = 256 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


def read_file(path: Path, most_bytes: int = FILE_BYTES) -> str:
    """UTF-8 text, gzipped or not. `-` is standard input. The limit is on the text."""
    with open(0 if str(path) == "-" else path, "rb") as file:
        try:
            source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            data = source.read(most_bytes + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Refusal(f"{path} is a damaged gzip file: {error}") from None
    if len(data) > most_bytes:
        raise Refusal(f"{path} is larger than the limit of {most_bytes // 2**20} MiB", "limit")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from None


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Refuse if an output is one of the inputs, under any name or link. Call it before writing anything."""
    existing = [(output, output.stat()) for output in outputs if output.exists()]
    for path in filter(None, inputs):
        if str(path) == "-" or path.exists():
            read = os.stat(0 if str(path) == "-" else path)
            for output, written in existing:
                if os.path.samestat(read, written):
                    raise Refusal(f"{output} is an input, and would be overwritten: choose another output")
