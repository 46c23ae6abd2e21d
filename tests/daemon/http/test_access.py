"""Who gets in: principals, other sites, TLS and standbys."""

import socket
import ssl

import httpx
import pytest
import trustme

from support.etcd import etcd_cluster
from support.mesos import SCHEDULER, served, subscribe_call, value
from support.processes import daemon

CREDENTIALS = """
[principals.alice]
secret = "sé:cret"
may = ["framework"]
roles = ["eng"]
[principals.bob]
secret = "b"
may = ["framework"]
[principals.root]
secret = "r"
may = ["operator"]
"""
ALICE, BOB, ROOT = ("alice", "sé:cret"), ("bob", "b"), ("root", "r")
WEIGHT = {"type": "UPDATE_WEIGHTS", "update_weights": {"weight_infos": [{"role": "eng", "weight": 2}]}}


@pytest.fixture
def credentials(tmp_path):
    path = tmp_path / "credentials.toml"
    path.write_text(CREDENTIALS, encoding="utf-8")
    path.chmod(0o600)
    return path


async def test_everything_but_health_and_version_needs_a_principal(credentials):
    async with served(credentials=credentials) as mesos:
        for path in ("/health", "/version"):
            assert (await mesos.http.get(path)).status_code == 200
        for header in ("", "Basic", "Basic !", "Basic /w==", "Basic cm9vdDp4", "Bearer cm9vdDpy"):
            response = await mesos.http.post(
                SCHEDULER, json=subscribe_call(), headers={"Authorization": header}
            )
            assert (response.status_code, response.headers["WWW-Authenticate"][:6]) == (401, "Basic ")
        for path in ("/state", "/slaves", "/frameworks", "/tasks", "/roles"):
            statuses = [(await mesos.http.get(path, auth=who)).status_code for who in (None, BOB, ROOT)]
            assert statuses == [401, 403, 200]
        for path, call in (("/api/v1", WEIGHT), ("/clock", {"advance": 1})):
            responses = [await mesos.http.post(path, json=call, auth=who) for who in (None, BOB, ROOT)]
            assert [response.status_code for response in responses] == [401, 403, 200]


async def test_a_framework_belongs_to_the_principal_that_subscribed(credentials):
    async with served(credentials=credentials) as mesos:
        scheduler = await mesos.subscribe(auth=ALICE, role="eng", principal="alice")
        for scheduler.auth in (BOB, ROOT):
            assert (await scheduler.post("TEARDOWN")).status_code == 403
        for call, who, cause in [
            (subscribe_call(id=value(scheduler.id)), BOB, "another principal"),
            (subscribe_call(role="ops"), ALICE, "may not use role"),
        ]:
            [event] = await (await mesos.open_stream(call, who)).rest()
            assert cause in event["error"]["message"]
        response = await mesos.http.post(SCHEDULER, json=subscribe_call(principal="alice"), auth=BOB)
        assert response.status_code == 400
        scheduler.auth = ALICE
        assert await scheduler.events() == []


async def test_other_sites_can_neither_change_nor_read_the_cluster():
    async with served() as mesos:
        rebound = {"Host": "other.example:5050"}
        for headers in [
            {"Origin": "http://other.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "same-site"},
            rebound | {"Origin": "http://other.example:5050"},
            {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        ]:
            for path, call in (
                ("/api/v1", WEIGHT),
                ("/clock", {"advance": 1}),
                (SCHEDULER, subscribe_call()),
            ):
                assert (await mesos.http.post(path, json=call, headers=headers)).status_code == 403
        for sign in ({"User-Agent": "Mozilla/5.0"}, {"Accept-Language": "en"}):
            assert (await mesos.http.get("/state", headers=rebound | sign)).status_code == 403
        assert await mesos.ask("GET_WEIGHTS") == {"weight_infos": []}
        headers = (await mesos.http.get("/state")).headers
        assert (headers["X-Frame-Options"], headers["X-Content-Type-Options"]) == ("DENY", "nosniff")


async def test_our_own_pages_and_clients_under_any_name_get_in(credentials):
    def page_at(host):
        return {"Host": host, "Origin": f"http://{host}", "User-Agent": "Mozilla/5.0"}

    async with served() as mesos:
        hosts = ("127.0.0.1:5050", "[::1]:5050", "localhost:8000", socket.gethostname())
        for headers in (*map(page_at, hosts), {"Host": "leader.mesos:5050"}):
            assert (await mesos.http.post("/api/v1", json=WEIGHT, headers=headers)).status_code == 200
    async with served(credentials=credentials) as mesos:
        response = await mesos.http.post("/api/v1", json=WEIGHT, headers=page_at("leader.mesos"), auth=ROOT)
        assert response.status_code == 200


async def test_a_framework_runs_over_tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    async with served(verify=context, tls_cert=tmp_path / "cert.pem") as mesos:
        scheduler, offer = await mesos.offered()
        assert offer["framework_id"] == value(scheduler.id)
        await scheduler.call("TEARDOWN")
        assert await scheduler.rest() == []


def test_a_standby_redirects_to_the_leader():
    with etcd_cluster() as etcd, daemon("--lease-seconds", 60, state=etcd.url()) as leader:
        leader.wait_for("leading")
        with (
            daemon(state=etcd.url()) as standby,
            httpx.Client(base_url=f"http://{standby.http}", trust_env=False, timeout=60) as http,
        ):
            while (response := http.post(SCHEDULER, json=subscribe_call())).status_code == 503:
                pass  # It has yet to learn who leads.
            assert (response.status_code, response.headers["Location"]) == (
                307,
                f"http://{leader.http}{SCHEDULER}",
            )
            location = http.get("/master/tasks?task_id=a%20b").headers["Location"]
            assert location == f"http://{leader.http}/master/tasks?task_id=a%20b"
            assert http.post("/api/v1", json=WEIGHT, follow_redirects=True).status_code == 200
            assert http.get("/health").status_code == 200
