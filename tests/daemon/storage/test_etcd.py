import random
import signal
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import pytest
import trio

from apportion.allocator.daemon.storage import Addresses, open_store
from apportion.proto.errors import Refusal
from support.etcd import etcd_cluster

FIRST, SECOND = Addresses("127.0.0.1:1", "127.0.0.1:2"), Addresses("127.0.0.1:3", None)
LARGE = {"huge": random.Random(1).randbytes(3_000_000)} | {f"pod/{n}": b"p" * 100 for n in range(5_000)}


@pytest.fixture(scope="module")
def etcd():
    with etcd_cluster() as cluster:
        yield cluster


@pytest.fixture
def prefix():
    return f"test/{uuid.uuid4()}"


def opened(url, me=FIRST, version=1, lease=60):
    return open_store(url, me, format_version=version, lease_seconds=lease)


async def read(url, version=1):
    async with opened(url, version=version) as store:
        return await store.lead()


async def write(url, *commits, version=1):
    async with opened(url, version=version) as store:
        await store.lead()
        for changes in commits:
            await store.commit(changes)


class Relay:
    """Stands between a store and etcd, and can lose an answer, or keep a request to deliver it later."""

    def __init__(self, address):
        self.host, self.port = address.split(":")
        self.lose_answers = 0
        self.requests = []
        self.largest_answer = 0
        self.on_write = lambda: None

    async def serve(self, stream):
        with suppress(trio.BrokenResourceError):
            request = b""
            while not request.endswith(b"}") and (more := await stream.receive_some(2**20)):
                request += more
            is_write = b"request_put" in request
            if is_write:
                self.requests.append(request)
                self.on_write()
            answer = await self.deliver(request) if request else b""
            self.largest_answer = max(self.largest_answer, len(answer))
            if is_write and self.lose_answers:
                self.lose_answers -= 1
            else:
                await stream.send_all(answer)

    async def deliver(self, request):
        async with await trio.open_tcp_stream(self.host, int(self.port)) as etcd:
            await etcd.send_all(request.replace(b"keep-alive", b"close", 1))
            return b"".join([part async for part in etcd])


@asynccontextmanager
async def relayed(etcd, prefix):
    relay = Relay(etcd.members[0].address)
    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(partial(trio.serve_tcp, relay.serve, 0, host="127.0.0.1"))
        relay.url = f"etcd://127.0.0.1:{listener.socket.getsockname()[1]}/{prefix}"
        yield relay
        nursery.cancel_scope.cancel()


async def test_changes_of_any_size_are_kept_apart_by_prefix(etcd, prefix):
    await write(etcd.url(prefix), {"a é": b"", "gone": b"1"}, LARGE, {"gone": None}, {})
    assert await read(etcd.url(prefix)) == LARGE | {"a é": b""}
    assert await read(etcd.url(prefix + "2")) == {}


async def test_many_small_commits_are_read_back(etcd, prefix):
    await write(etcd.url(prefix), *({str(number): b"v"} for number in range(120)))
    assert await read(etcd.url(prefix)) == {str(number): b"v" for number in range(120)}


async def test_space_follows_the_records_and_not_their_history(etcd, prefix):
    chance, expected = random.Random(2), {}
    for _ in range(5):
        async with opened(etcd.url(prefix)) as store:
            assert await store.lead() == expected
            for _ in range(chance.randrange(4, 16)):
                changes = {str(chance.randrange(8)): chance.randbytes(200_000)}
                await store.commit(changes)
                expected |= changes
    assert await read(etcd.url(prefix)) == expected
    assert sum(map(len, etcd.dump(prefix).values())) < 4 * 8 * 200_000


async def test_a_standby_names_the_leader_and_takes_over_from_a_clean_stop(etcd, prefix):
    async with opened(etcd.url(prefix), SECOND) as standby, trio.open_nursery() as nursery:
        async with opened(etcd.url(prefix), lease=3600) as leader:
            await leader.lead()
            await leader.commit({"a": b"1"})
            inherited = []

            async def stand_by():
                inherited.append(await standby.lead())

            nursery.start_soon(stand_by)
            async with opened(etcd.url(prefix), SECOND) as third:
                assert third.leader() == FIRST
            assert leader.may_act() and not standby.may_act()
        assert not leader.may_act()
    assert inherited == [{"a": b"1"}]


async def test_one_of_many_candidates_wins(etcd, prefix):
    async with AsyncExitStack() as stack, trio.open_nursery() as nursery:
        stores = [await stack.enter_async_context(opened(etcd.url(prefix))) for _ in range(5)]

        async def stand(store):
            await store.lead()
            await store.commit({"a": b"1"})
            nursery.cancel_scope.cancel()
            assert [other for other in stores if other.may_act()] == [store]

        for store in stores:
            nursery.start_soon(stand, store)


async def test_a_leader_that_has_not_yet_noticed_its_successor_cannot_write(etcd, prefix):
    async with opened(etcd.url(prefix), lease=3600) as old, opened(etcd.url(prefix), SECOND) as new:
        await old.lead()
        etcd.delete(prefix, "leader")
        await new.lead()
        before = etcd.dump(prefix)
        with pytest.raises(Refusal, match="no longer leads"):
            await old.commit(LARGE)
        assert etcd.dump(prefix) == before
        assert not old.may_act()


async def test_a_leader_cut_off_from_etcd_stops_acting_before_its_successor_starts(etcd, prefix):
    async with (
        opened(etcd.url(prefix), SECOND) as new,
        relayed(etcd, prefix) as relay,
        opened(relay.url, lease=1) as old,
    ):
        await old.lead()
        relay.deliver = lambda request: trio.sleep_forever()
        await new.lead()
        assert not old.may_act()
        del relay.deliver
        assert "lease was lost" in await old.deposed()
        with pytest.raises(Refusal, match="lease has ended"):
            await old.commit({"a": b"1"})


async def test_a_leader_that_is_cut_off_but_not_replaced_goes_on(etcd, prefix):
    async with relayed(etcd, prefix) as relay, opened(relay.url, lease=1) as store:
        await store.lead()
        relay.deliver = lambda request: trio.sleep_forever()
        await trio.to_thread.run_sync(etcd.outlast, 2)
        assert not store.may_act()
        del relay.deliver
        await store.until_may_act()
        await store.commit({"a": b"1"})


async def test_a_busy_daemon_renews_its_lease(etcd, prefix):
    async with opened(etcd.url(prefix), lease=2) as store:
        await store.lead()
        etcd.outlast(2)  # Trio never gets a turn meanwhile.
        # On a slow machine, the latest renewal may be late.
        assert store.may_act() or any(etcd.outlast(1) or store.may_act() for _ in range(10))


async def test_a_leader_of_format_1_keeps_its_place_for_as_long_as_its_key_lasts(etcd, prefix):
    etcd.put(prefix, "leader", b'{"wire": "127.0.0.1:1", "http": "127.0.0.1:2"}', seconds=3600)
    async with opened(etcd.url(prefix), SECOND, lease=1) as store, trio.open_nursery() as nursery:
        nursery.start_soon(store.lead)
        await trio.to_thread.run_sync(etcd.outlast, 2)
        assert store.leader() == FIRST
        etcd.delete(prefix, "leader")


@pytest.mark.parametrize(
    ("build", "mebibytes"),
    [
        ("system", 8),
        *(pytest.param(build, 100, marks=pytest.mark.slow) for build in ("system", "kubernetes")),
    ],
)
async def test_a_large_state_is_read_back_in_replies_of_under_4_mib(build, mebibytes):
    chance = random.Random(3)
    commits = [{f"big/{number}": chance.randbytes(2**20) for number in range(mebibytes * 3 // 4)}]
    commits += ({str(number): chance.randbytes(2**18), "small": b"1"} for number in range(mebibytes))
    with etcd_cluster(build=build) as etcd:
        await write(etcd.url("large"), *commits)
        async with relayed(etcd, "large") as relay:
            assert await read(relay.url) == {key: value for each in commits for key, value in each.items()}
        assert relay.largest_answer < 4 * 2**20 * 4 / 3  # JSON spells bytes in base64.


async def test_lost_answers_and_late_repeats_change_nothing(etcd, prefix):
    async with relayed(etcd, prefix) as relay, opened(relay.url) as store:
        relay.lose_answers = 1
        await store.lead()
        for changes in ({"a": b"1"}, LARGE, {"a": b"2"}, {"huge": None}):
            relay.lose_answers = 2
            await store.commit(changes)
        before = etcd.dump(prefix)
        for request in reversed(relay.requests):
            await relay.deliver(request)
        assert etcd.dump(prefix) == before
    assert await read(etcd.url(prefix)) == {key: LARGE[key] for key in LARGE if key != "huge"} | {"a": b"2"}


@pytest.mark.parametrize(("parts_written", "whole"), [(1, False), (6, False), (7, True), (9, True)])
async def test_an_interrupted_commit_is_whole_or_absent(etcd, prefix, parts_written, whole):
    await write(etcd.url(prefix), {"a": b"old"})
    async with relayed(etcd, prefix) as relay, opened(relay.url) as store:
        await store.lead()
        relay.requests.clear()

        def depose():
            if len(set(relay.requests)) > parts_written:
                etcd.delete(prefix, "leader")

        relay.on_write = depose
        with pytest.raises(Refusal, match="no longer leads"):
            await store.commit(LARGE | {"a": b"new"})
    await write(etcd.url(prefix), {"b": b"next"})
    expected = LARGE | {"a": b"new"} if whole else {"a": b"old"}
    assert await read(etcd.url(prefix)) == expected | {"b": b"next"}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("head", b'{"format": 2, "unheard_of": true}', "newer Apportion"),
        ("head", b"\xff", "damaged"),
        ("head", None, "damaged"),
        ("leader", b"someone", "damaged"),
        ("log/0000000000000002/000000.10", b"altered", "damaged"),
        ("log/0000000000000003/000000.10", None, "damaged"),
    ],
)
async def test_newer_or_damaged_state_is_refused_untouched(etcd, prefix, key, value, cause):
    await write(etcd.url(prefix), {"a": b"1"}, {"b": b"2"}, {"c": b"3"})
    etcd.delete(prefix, key) if value is None else etcd.put(prefix, key, value)
    before = etcd.dump(prefix)
    with pytest.raises(Refusal, match=cause):
        await read(etcd.url(prefix))
    assert etcd.dump(prefix) == before


@pytest.mark.parametrize(
    "url",
    ["etcd://", "etcd://127.0.0.1", "etcd://me:hunter2@127.0.0.1:1", "etcd://127.0.0.1:1/x,127.0.0.1:2"],
)
async def test_a_malformed_url_is_explained(url):
    with pytest.raises(Refusal, match="HOST:PORT") as refused:
        await read(url)
    assert "hunter2" not in str(refused.value)


async def test_an_etcd_that_is_not_there_is_reported(autojump_clock):
    with trio.socket.socket() as closed:
        await closed.bind(("127.0.0.1", 0))
        with pytest.raises(Refusal, match=r"no member of etcd://127\.0\.0\.1:\d+/apportion answers"):
            await read(f"etcd://127.0.0.1:{closed.getsockname()[1]}")


@pytest.mark.slow
async def test_a_member_that_hangs_is_passed_over():
    with etcd_cluster(3) as etcd:
        etcd.members.sort(key=lambda member: member.leads())
        async with opened(etcd.url(), lease=10) as store:
            await store.lead()
            etcd.members[0].process.send_signal(signal.SIGSTOP)
            await store.commit({"a": b"1"})
            await store.until_may_act()
        etcd.members[0].kill()
        assert await read(etcd.url()) == {"a": b"1"}
