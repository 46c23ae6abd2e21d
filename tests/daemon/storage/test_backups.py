import shutil
from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio

from apportion.agents import connect
from apportion.allocator.cli.operate.backup import StateOptions, backup, restore
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto.errors import Refusal
from support.etcd import etcd_cluster
from support.processes import daemon, run


@pytest.fixture(scope="module")
def etcd():
    with etcd_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "etcd"])
def state(request, tmp_path):
    return (
        str(tmp_path / "state.db")
        if request.param == "sqlite"
        else request.getfixturevalue("etcd").url(tmp_path.name)
    )


@asynccontextmanager
async def serving(state, **options):
    async with run_daemon(Settings(wire_port=0, state=state, **options)) as served:
        await served.leading.wait()
        async with connect(served.wire) as client:
            yield client


async def weights(state):
    async with serving(state) as client:
        return await client.weights()


async def command(function, file, state):
    await trio.to_thread.run_sync(partial(function, file, where=StateOptions(state=str(state))))


async def test_a_backup_of_a_running_daemon_is_restored_and_no_id_repeats(state, tmp_path):
    async with serving(state, manual_clock=True) as client:
        await client.set_weights({"before": 2})
        await command(backup, tmp_path / "saved", state)
        await client.set_weights({"after": 3})
    async with serving(state, manual_clock=True) as client:
        forgotten = await client.subscribe("old")
    await command(restore, tmp_path / "saved", state)
    async with serving(state, manual_clock=True) as client:
        assert await client.weights() == {"before": 2}
        assert (await client.subscribe("new")).id != forgotten.id
    assert (tmp_path / "saved").stat().st_mode & 0o777 == 0o600


async def test_a_backup_moves_state_between_stores_and_over_damage(etcd, tmp_path):
    async with serving(tmp_path / "first.db") as client:
        await client.set_weights({"eng": 2})
    await weights(etcd.url("moved"))
    etcd.put("moved", "head", b"spoilt")
    (tmp_path / "second.db").write_text("spoilt")
    for source, target in (
        (tmp_path / "first.db", etcd.url("moved")),
        (etcd.url("moved"), tmp_path / "second.db"),
    ):
        await command(backup, tmp_path / "saved", source)
        await command(restore, tmp_path / "saved", target)
        assert await weights(target) == {"eng": 2}
    assert (tmp_path / "second.db.replaced-1").read_text() == "spoilt"


@pytest.mark.parametrize("copied", [pytest.param("by the command", marks=pytest.mark.slow), "by hand"])
async def test_a_plain_copy_is_never_mixed_with_a_killed_daemons_log(tmp_path, copied):
    state, saved = tmp_path / "state.db", tmp_path / "saved"
    async with serving(state) as client:
        await client.set_weights({"before": 2})
    shutil.copy(state, saved) if copied == "by hand" else await command(backup, saved, state)
    with daemon(state=state) as served:
        async with connect(served.wire) as client:
            await client.set_weights({f"after-{number}": 3 for number in range(500)})
        assert "using it" in run("restore", saved, "--state", state).stderr
    shutil.copy(saved, state)
    with pytest.raises(Refusal, match=r"state\.db-wal does not belong"):
        await weights(state)
    assert state.read_bytes() == saved.read_bytes()
    (tmp_path / "state.db-wal").unlink()
    assert await weights(state) == {"before": 2}


async def test_nothing_but_a_backup_is_written_over(tmp_path):
    await weights(state := tmp_path / "state.db")
    (tmp_path / "notes").write_text("mine")
    for function, file, source, cause in (
        (backup, state, state, "is not a backup"),
        (backup, tmp_path / "notes", state, "is not a backup"),
        (backup, tmp_path / "saved", tmp_path / "typo.db", "no such file"),
        (backup, tmp_path / "saved", "memory", "memory cannot"),
        (restore, tmp_path / "notes", state, "notes is not a backup"),
        (restore, state, state, "cannot both be"),
    ):
        with pytest.raises(Refusal, match=cause):
            await command(function, file, source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes", "state.db"]
