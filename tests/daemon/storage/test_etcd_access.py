import signal
import socket
import ssl

import pytest
import trio
import trustme

from apportion.agents import connect
from apportion.allocator.daemon import Settings, run_daemon
from apportion.proto.errors import Refusal
from support.etcd import etcd_cluster
from support.processes import background


async def lead(state, **options):
    async with run_daemon(Settings(wire_port=0, state=state, **options)) as daemon:
        await daemon.leading.wait()
        async with connect(daemon.wire) as client:
            await client.set_weights({"eng": 2})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "cert")
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "other-cert")
    (folder / "password").write_text("hunter2\n")
    (folder / "wrong").write_text("hunter3\n")
    return folder


@pytest.fixture(scope="module")
def guarded(files):
    """An etcd that wants TLS, a client certificate, and a user with a password."""
    tls = ssl.create_default_context(cafile=files / "ca")
    tls.load_cert_chain(files / "cert")
    own = {"cert_file": files / "cert", "key_file": files / "cert", "trusted_ca_file": files / "ca"}
    with etcd_cluster(tls=tls, client_cert_auth="true", bcrypt_cost=4, **own) as etcd:
        etcd.require_user("ann", "hunter2", "ours")
        yield etcd


def login(files, **changes):
    names = {"etcd_ca": "ca", "etcd_cert": "cert", "etcd_password_file": "password"} | changes
    options = {option: name and files / name for option, name in names.items()}
    return options | {"etcd_user": options["etcd_password_file"] and "ann"}


async def test_tls_a_certificate_and_a_password_let_a_daemon_lead_and_sign_in_again(guarded, files):
    async with run_daemon(Settings(wire_port=0, state=guarded.url("ours"), **login(files))) as daemon:
        await daemon.leading.wait()
        async with connect(daemon.wire) as client:
            guarded.members[0].call("auth/user/changepw", name="ann", password="hunter2")  # Voids its token.
            await client.set_weights({"eng": 2})
    assert "head" in guarded.dump("ours")


@pytest.mark.parametrize(
    ("prefix", "changes", "cause"),
    [
        ("ours", {"etcd_ca": "other-ca"}, "its certificate is not trusted"),
        ("ours", {"etcd_cert": None}, "client certificate"),
        ("ours", {"etcd_cert": "other-cert"}, "client certificate"),
        pytest.param(
            "ours", {"etcd_ca": None, "etcd_cert": None}, "does it need TLS", marks=pytest.mark.slow
        ),
        ("ours", {"etcd_password_file": None}, "give --etcd-user"),
        ("ours", {"etcd_password_file": "wrong"}, "invalid user ID or password"),
        ("theirs", {}, "all keys under the prefix"),
    ],
)
async def test_what_is_missing_is_named(guarded, files, prefix, changes, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        await lead(guarded.url(prefix), **login(files, **changes))
    assert "hunter" not in str(refused.value)


async def test_a_gateway_that_is_off_is_named():
    with etcd_cluster(enable_grpc_gateway="false") as etcd, pytest.raises(Refusal, match="gateway is off"):
        await lead(etcd.url())


async def test_members_of_two_clusters_are_refused_at_the_start_or_when_the_second_comes_up():
    with etcd_cluster() as first, etcd_cluster() as second:
        url = f"ETCD://{first.members[0].address},{second.members[0].address}"
        with pytest.raises(Refusal, match="different etcd clusters"):
            await lead(url)
        second.members[0].kill()
        settings = Settings(state=url, lease_seconds=60)
        with pytest.raises(Refusal, match="different etcd clusters"):
            async with run_daemon(settings) as leader, run_daemon(settings) as standby:
                await leader.leading.wait()
                assert not standby.leading.is_set()
                second.members[0].start()
                await trio.sleep_forever()


def test_a_signal_ends_a_start_that_etcd_does_not_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        state = f"etcd://127.0.0.1:{silent.getsockname()[1]}"
        with background("serve", "--wire-port", 0, "--state", state) as served, silent.accept()[0]:
            served.process.send_signal(signal.SIGTERM)
            assert served.finish() == 0  # Had it gone on trying, it would have failed.
