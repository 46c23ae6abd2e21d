import random
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import trio

from apportion.allocator.daemon.storage import Addresses, open_store
from apportion.proto.errors import Refusal

RECORDS = {f"agent/é {number}": bytes([number]) * number for number in range(200)}
CRASH = """
import os, sys, trio
from apportion.allocator.daemon.storage import Addresses, open_store
async def main():
    async with open_store(sys.argv[1], Addresses(None, None), format_version=2) as store:
        await store.lead()
        await store.commit({"kept": b"yes"})
        os.kill(os.getpid(), 9)
trio.run(main)
"""


def opened(path, version=1):
    return open_store(str(path), Addresses(None, None), format_version=version)


async def read(path, version=1):
    async with opened(path, version) as store:
        return await store.lead()


async def write(path, changes, version=1):
    async with opened(path, version) as store:
        await store.lead()
        await store.commit(changes)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def contents(path):
    """The `-shm` file is only an index, which any reader rebuilds."""
    return {file: file.read_bytes() for file in path.parent.iterdir() if not file.name.endswith("-shm")}


async def assert_refused_untouched(path, cause):
    before = contents(path)
    with pytest.raises(Refusal, match=cause):
        await read(path)
    assert contents(path) == before


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd name?#%41.db"


async def test_commits_outlive_the_store(path):
    await write(path, RECORDS | {"gone": b"soon", "large": b"x" * 5_000_000})
    await write(path, {"gone": None, "never there": None, "large": b"small"})
    assert await read(path) == RECORDS | {"large": b"small"}
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600


async def test_memory_keeps_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await write("memory", RECORDS)
    assert await read("memory") == {}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reopened", [False, True])
async def test_two_daemons_cannot_share_a_file(path, reopened):
    if reopened:
        await write(path, {})
    link = path.with_name("link")
    link.symlink_to(path)
    async with opened(path) as store:
        for name in (path, link):
            with pytest.raises(Refusal, match="another daemon"):
                await read(name)
        other = subprocess.run([sys.executable, "-c", CRASH, path], capture_output=True, text=True)
        assert "another daemon" in other.stderr
        await store.commit({"still": b"mine"})
    assert await read(path) == {"still": b"mine"}


async def test_the_log_of_a_killed_daemon_is_recovered_but_not_by_an_older_release(path):
    assert subprocess.run([sys.executable, "-c", CRASH, path]).returncode == -signal.SIGKILL
    await assert_refused_untouched(path, "newer Apportion")
    assert await read(path, version=2) == {"kept": b"yes"}
    assert list(path.parent.iterdir()) == [path]


async def test_a_later_release_claims_the_file_only_by_writing_to_it(path):
    await write(path, RECORDS)
    assert await read(path, version=2) == await read(path, version=1) == RECORDS
    await write(path, {"new": b"kind"}, version=2)
    await assert_refused_untouched(path, "format 2; this one reads up to 1")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_another_programs_database_is_refused(path, journal):
    execute(path, f"PRAGMA journal_mode = {journal}")
    execute(path, "CREATE TABLE recipes (name)")
    await assert_refused_untouched(path, "another program's")


@pytest.mark.parametrize("text", ["x", "cpus:4\n", "not a database\n" * 1000])
async def test_a_text_file_is_refused(path, text):
    path.write_text(text)
    await assert_refused_untouched(path, "damaged")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE records SET value = x'00' WHERE key = 'agent/é 7'",
        "UPDATE records SET value = 7 WHERE key = 'agent/é 7'",
        "UPDATE records SET key = 'other' WHERE key = 'agent/é 7'",
        "DROP TABLE records",
    ],
)
async def test_an_altered_record_is_refused(path, statement):
    await write(path, RECORDS)
    execute(path, statement)
    await assert_refused_untouched(path, "damaged")


async def test_random_damage_is_refused_or_harmless(path):
    await write(path, RECORDS)
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for _ in range(150):
        spoilt = bytearray(whole)
        place = chance.choice(
            [chance.randrange(len(whole)), chance.randrange(0, len(whole), 4096) + chance.randrange(120)]
        )
        if chance.random() < 0.1:
            del spoilt[place + 1 :]
        else:
            spoilt[place] ^= 1 << chance.randrange(8)
        path.write_bytes(spoilt)
        try:
            assert await read(path) == RECORDS, place
        except Refusal:
            refused += 1
            assert contents(path) == {path: spoilt}, place
    assert refused > 50


async def test_a_failed_commit_leaves_none_of_its_changes(path):
    await write(path, {"a": b"old"})
    execute(path, "CREATE TRIGGER t BEFORE DELETE ON records BEGIN SELECT raise(ABORT, 'no room'); END")
    with pytest.raises(Refusal, match="cannot be written: no room"):
        await write(path, {"b": b"new", "a": None})
    assert await read(path) == {"a": b"old"}


@pytest.mark.parametrize("suffix", ["", "-wal"])
async def test_a_commit_to_a_deleted_file_fails(path, suffix):
    async with opened(path) as store:
        await store.commit({})
        path.with_name(path.name + suffix).unlink()
        with pytest.raises(Refusal, match="deleted or replaced"):
            await store.commit({"a": b"1"})


async def test_places_that_cannot_hold_state_are_explained(tmp_path):
    for state, cause in [
        (tmp_path / "missing" / "a.db", "No such file"),
        (tmp_path, "directory"),
        ("postgres://me:hunter2@127.0.0.1/db", "must be 'memory'"),
        ("", "must be 'memory'"),
    ]:
        with pytest.raises(Refusal, match=cause) as refused:
            await read(state)
        assert "hunter2" not in str(refused.value)


async def test_a_log_is_accepted_with_its_own_file_at_every_stage_and_with_no_earlier_copy(path, tmp_path):
    def copy(*names):  # Opening the file in this process would drop its locks.
        subprocess.run(["cp", *names], check=True)

    crashed = tmp_path / "crashed"
    async with opened(path) as store:
        for number in range(8):
            await store.commit({"n": bytes([number]), "bulk": bytes([number]) * 1_500_000})
            for suffix in ("", "-wal"):
                copy(f"{path}{suffix}", f"{crashed}{suffix}")
            if not number:
                copy(path, tmp_path / "early")
            assert (await read(crashed))["n"] == bytes([number])
        copy(tmp_path / "early", crashed)
        copy(f"{path}-wal", f"{crashed}-wal")
    with pytest.raises(Refusal, match="does not belong"):
        await read(crashed)


@pytest.mark.parametrize("existing", [False, True])
async def test_a_full_disk_is_named(path, existing):
    if existing:
        await write(path, RECORDS)
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + CRASH
    done = subprocess.run([sys.executable, "-B", "-c", limited, path], capture_output=True, text=True)
    assert "its folder cannot be written (File too large)" in done.stderr


@pytest.mark.parametrize(
    ("locked", "cause"), [("a.db", r"a\.db is read-only"), (".", "folder cannot be written")]
)
def test_a_read_only_place_is_named(locked, cause):
    with tempfile.TemporaryDirectory() as name:
        trio.run(write, path := Path(name, "a.db"), RECORDS)
        path.chmod(0o666)
        path.parent.chmod(0o777)
        (path.parent / locked).chmod(0o555)
        # Nothing is read-only to root.
        unprivileged = CRASH.replace("trio.run(", "os.getuid() or os.setuid(65534)\ntrio.run(")
        done = subprocess.run([sys.executable, "-c", unprivileged, path], capture_output=True, text=True)
    assert re.search(f"Refusal: .*{cause}", done.stderr)
