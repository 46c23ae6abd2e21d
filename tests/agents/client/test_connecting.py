import socket
import ssl
from functools import partial

import pytest
import trio
import trustme

from apportion.agents import connect
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto import Refusal
from apportion.proto.frames import pack
from apportion.proto.messages.session import Error, Heartbeat, Reply, Welcome


@pytest.fixture
def nobody():
    """An address that is ours, where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


async def answering(nursery, *answers):
    """A server that greets each connection with the next answer, then says nothing more."""
    remaining = list(answers)

    async def serve(stream):
        await stream.receive_some()
        await stream.send_all(remaining.pop(0) if len(remaining) > 1 else remaining[0])
        await trio.sleep_forever()

    (listener,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
    return f"127.0.0.1:{listener.socket.getsockname()[1]}"


def standing_by(leader):
    return pack(Error(0, "not_leader", "standing by", leader))


async def test_no_daemon_is_a_plain_refusal(nobody):
    with pytest.raises(Refusal) as caught:
        async with connect(nobody):
            pass
    assert str(caught.value) == f"no daemon answers at {nobody} (connection refused)"


@pytest.mark.parametrize("masters", ["", "localhost", "127.0.0.1:0", "http://127.0.0.1:1", []])
async def test_a_bad_address_is_refused(masters):
    with pytest.raises(Refusal, match="is not HOST:PORT"):
        async with connect(masters):
            pass


@pytest.mark.cluster(wire_port=0)
async def test_it_passes_dead_and_hung_masters_and_waits_out_an_election(cluster, nursery, nobody):
    hung = await answering(nursery, b"")
    standby = await answering(nursery, standing_by(None), standing_by(hung), standing_by(cluster.daemon.wire))
    async with connect(f"{nobody}, {hung}, {standby}") as client:
        assert (await client.clock()).manual


async def test_a_server_of_another_kind_is_named(nursery):
    with pytest.raises(Refusal, match="is it the wire port"):
        async with connect(await answering(nursery, b"HTTP/1.1 400 Bad Request\r\n\r\n")):
            pass


async def test_a_daemon_that_goes_silent_is_given_up(nursery, mock_clock):
    async with connect(await answering(nursery, pack(Reply(0, Welcome(1, False, 0, 15))))) as client:
        mock_clock.autojump_threshold = 0
        with pytest.raises(Refusal, match="nothing has come from it for 15 seconds"):
            await client.summary()
        assert client.closed.is_set()


async def test_a_daemon_that_is_long_over_a_command_is_not_given_up(mock_clock):
    async def slow(now):
        await trio.sleep(60)

    async def eager(now):
        await client.send(Heartbeat())  # Like all that follows it, this waits for the end of the step.

    settings = Settings(wire_port=0, manual_clock=True, settle_timeout=100)
    async with (
        run_daemon(settings) as daemon,
        connect(daemon.wire) as client,
        connect(daemon.wire, heartbeat=False) as other,
    ):
        await client.follow_clock(eager)
        await other.follow_clock(slow)
        mock_clock.autojump_threshold = 0.03
        assert (await client.advance(1)).now == 1
        assert trio.current_time() >= 60


async def test_tls_and_credentials(tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    trusting = ssl.create_default_context()
    authority.configure_trust(trusting)
    (tmp_path / "who.toml").write_text('[principals.admin]\nsecret = "open sesame"\nmay = ["operator"]\n')
    (tmp_path / "who.toml").chmod(0o600)
    settings = Settings(wire_port=0, tls_cert=tmp_path / "cert.pem", credentials=tmp_path / "who.toml")
    async with run_daemon(settings) as daemon:
        async with connect(daemon.wire, principal="admin", secret="open sesame", tls=trusting) as client:
            assert await client.weights() == {}
        for options, message in [
            ({"tls": trusting, "principal": "admin", "secret": "wrong"}, "secret"),
            ({"tls": True}, "is not trusted"),
            ({}, "does it need TLS"),
        ]:
            with pytest.raises(Refusal, match=message):
                async with connect(daemon.wire, **options):
                    pass
