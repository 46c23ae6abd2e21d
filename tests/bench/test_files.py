import gzip

import pytest

from apportion.bench.files import check_outputs, read_file
from apportion.proto import Refusal


def test_files_are_utf8_with_or_without_a_mark_or_gzip(tmp_path):
    path = tmp_path / "t.csv"
    for data in ("é".encode(), "é".encode("utf-8-sig"), gzip.compress("é".encode())):
        path.write_bytes(data)
        assert read_file(path) == "é"


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("name".encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(b"name")[:-4], "damaged gzip file"),
        (gzip.compress(bytes(2**20 + 1)), "larger than the limit of 1 MiB"),
    ],
    ids=range(3),
)
def test_what_cannot_be_read_is_named(tmp_path, data, problem):
    (path := tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(Refusal, match=problem):
        read_file(path, 2**20)


def test_an_input_is_known_under_any_name(tmp_path):
    (source := tmp_path / "in").touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    check_outputs([tmp_path / "other"], [source, None])
    for name in ("in", "soft", "hard"):
        with pytest.raises(Refusal, match=f"{name} is an input"):
            check_outputs([tmp_path / name], [source])
