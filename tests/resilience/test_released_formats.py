"""What a release has written must open in every later one. Add to `released/`, and never change it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from apportion.agents import connect, list_pods
from apportion.allocator.daemon import Settings, run_daemon
from apportion.allocator.daemon.storage import Addresses, open_store
from apportion.proto.codec import to_json
from apportion.proto.errors import Refusal
from apportion.proto.messages.pods import GetStorage
from support.etcd import etcd_cluster
from support.processes import run

RELEASED = Path(__file__).with_name("released")


async def restored(state):
    settings = Settings(wire_port=0, manual_clock=True, state=state)
    async with run_daemon(settings) as daemon, connect(daemon.wire, wait=30) as client:
        views = {
            "weights": await client.weights(),
            "quotas": await client.quotas(),
            "agents": await client.agents(),
            "frameworks": await client.frameworks(),
            "maintenance": await client.maintenance(),
            "pods": await list_pods(client),
            "storage": await client.call(GetStorage()),
        }
    return json.loads(to_json(views))


def cut_to(expected, found):
    """Without the fields that later releases have added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: cut_to(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(cut_to, expected, found))
    return found


async def check_opens_whole(state, version):
    expected = json.loads((RELEASED / f"state-{version}.views.json").read_text())
    for _ in range(2):  # The second time, after whatever the first has written.
        assert cut_to(expected, await restored(state)) == expected
    with pytest.raises(
        Refusal, match="written by a newer Apportion"
    ):  # An old daemon would drop what is new.
        async with open_store(state, Addresses(None, None), format_version=1) as store:
            await store.lead()


@pytest.mark.parametrize("version", [1, 2])
async def test_an_sqlite_store(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.executescript((RELEASED / f"state-{version}.sql").read_text())
    await check_opens_whole(str(tmp_path / "state.db"), version)


@pytest.mark.parametrize("version", [1, 2])
async def test_an_etcd_store(version):
    with etcd_cluster() as etcd:
        for key, value in json.loads((RELEASED / f"state-{version}.etcd.json").read_text()).items():
            etcd.put("old", key, bytes.fromhex(value))
        await check_opens_whole(etcd.url("old"), version)


@pytest.mark.parametrize("version", [2])
def test_a_recording(version):
    replayed = run("replay", RELEASED / f"recording-{version}.jsonl", "--check")
    assert replayed.returncode == 0, replayed.stderr


@pytest.mark.parametrize("version", [1])
def test_saved_benchmark_runs(version):
    saved = RELEASED / f"runs-{version}.json"
    compared = run("bench", "compare", saved, saved)
    assert compared.returncode == 0 and "allocate_s" in compared.stdout, compared.stderr
