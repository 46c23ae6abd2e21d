"""The one reader of CSV, as spreadsheets save it and people type it."""

from pathlib import Path

from apportion.proto.errors import Refusal

TABLE_BYTES = 256 * 2**20


def read_file(path: Path, most_bytes: int = TABLE_BYTES) -> str:
    """`-` is standard input."""
    with open(0 if str(path) == "-" else path, "rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise Refusal(f"{path} is larger than the limit of {most_bytes // 2**20} MiB", "limit")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from None
