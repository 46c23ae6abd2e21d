"""Kubeconfigs, credentials, and list and watch, against a stand-in that answers from a script."""

import json
import sys
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import pytest
import trio
import yaml

from apportion.agents.concurrency import background
from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.client import open_api
from apportion.agents.kube.api.kubeconfig import read_kubeconfig
from apportion.agents.kube.api.watch import Watch
from apportion.proto import Refusal
from support.kube_proxy import serving


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append(dict(parse_qsl(urlsplit(self.path).query)))
        self.server.headers.append(self.headers)
        status, *documents = (
            self.server.script.pop(0) if self.server.script else (403, {"message": "the end"})
        )
        if self.headers["Authorization"] == "Bearer stale":
            self.server.script.insert(0, (status, *documents))
            status, documents = 401, []
        body = "".join(json.dumps(each) + "\n" for each in documents).encode()
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        self.server.tunnelled = self.path
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with serving(Scripted) as server:
        server.script, server.asked, server.headers = [], [], []
        yield server


@pytest.fixture
def kubeconfig(tmp_path):
    def write(url, cluster=None, **user):
        config = {
            "current-context": "other",
            "contexts": [
                {"name": name, "context": {"cluster": name, "user": "me"}} for name in ("ours", "other")
            ],
            "clusters": [{"name": "ours", "cluster": {"server": url} | (cluster or {})}],
            "users": [{"name": "me", "user": user}],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        return read_kubeconfig(tmp_path / "config", "ours")

    return write


def node(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def page(version, *items, more=""):
    return 200, {"metadata": {"resourceVersion": str(version), "continue": more}, "items": items}


async def test_a_watch_pages_resumes_and_lists_again(server, kubeconfig):
    server.script += [
        (429,),
        page(5, node("a", 1), more="next"),
        page(5, node("b", 2)),
        (200, {"type": "MODIFIED", "object": node("a", 6)}, {"type": "BOOKMARK", "object": node("", 9)}),
        (200, {"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
        page(20, node("a", 6), node("c", 12)),
    ]
    heard, ended = [], trio.Event()
    async with open_api(kubeconfig(server.url)) as api, background() as nursery:
        watch = Watch(api, kinds.NODE, lambda key, plain: heard.append((key, bool(plain))))
        nursery.start_soon(watch.run, lambda problem: ended.set())
        await ended.wait()
    assert heard == [("a", True), ("b", True), ("a", True), ("c", True), ("b", False)]
    steps = [each.get("resourceVersion") or each.get("continue") or "list" for each in server.asked]
    assert steps == ["list", "list", "next", "5", "9", "list", "20"]


async def test_a_token_that_has_rotated_is_read_again(server, kubeconfig, tmp_path):
    server.script.append(page(1))
    (tmp_path / "token").write_text("stale\n")
    async with open_api(kubeconfig(server.url, tokenFile="token", **{"as": "viewer"})) as api:
        (tmp_path / "token").write_text("fresh\n")
        await api.request("GET", "/")
    assert [each["Authorization"] for each in server.headers] == ["Bearer stale", "Bearer fresh"]
    assert server.headers[0]["Impersonate-User"] == "viewer"


async def test_a_plugin_is_run_again_once_its_token_is_turned_down(server, kubeconfig, tmp_path):
    program = """
import json, os, pathlib
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["kind"] == "ExecCredential"
mark = pathlib.Path(os.environ["MARK"])
print(json.dumps({"status": {"token": "fresh" if mark.exists() else "stale"}}))
mark.touch()
"""
    plugin = {
        "command": sys.executable,
        "args": ["-Sc", program],
        "env": [{"name": "MARK", "value": str(tmp_path / "ran")}],
    }
    server.script += [page(1), page(1)]
    async with open_api(kubeconfig(server.url, exec=plugin)) as api:
        await api.request("GET", "/")
        await api.request("GET", "/")
    assert [each["Authorization"][7:] for each in server.headers] == ["stale", "fresh", "fresh"]


async def test_a_proxy_is_asked_for_a_tunnel(server, kubeconfig):
    server.script.append(page(1))
    async with open_api(kubeconfig(server.url, {"proxy-url": server.url})) as api:
        await api.request("GET", "/")
    assert f"http://{server.tunnelled}" == server.url


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({"server": "localhost"}, {}, "'localhost' is not of the form https://HOST:PORT"),
        ({"certificate-authority": "ca.pem"}, {}, "ca.pem: No such file"),
        ({"certificate-authority-data": "bm8="}, {}, "a certificate or key is not valid"),
        ({}, {"auth-provider": {"name": "gcp"}}, "needs a token, a certificate or an exec plugin"),
        ({}, {"token": "two\nlines"}, "not one line"),
        ({}, {"token": "stale"}, "does not accept the credentials of user 'me'"),
        ({}, {"exec": {"command": "./absent", "installHint": "Get it\nhere."}}, "cannot be run.*Get it here"),
        (
            {},
            {"exec": {"command": "sh", "args": ["-c", "echo log in >&2; exit 3"]}},
            "exited with 3: log in$",
        ),
        ({}, {"exec": {"command": "echo"}}, "printed no ExecCredential"),
    ],
)
async def test_bad_credentials_are_named(server, kubeconfig, cluster, user, message):
    with pytest.raises(Refusal, match=message):
        async with open_api(kubeconfig(server.url, cluster, **user)) as api:
            await api.request("GET", "/")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "the top level: expected `object`"),
        ("kind: Config", "no current context"),
        ("current-context: a\ncontexts: [{name: b}]", "there is no context 'a'; it has 'b'"),
        ("users:\n- token: secret: [", "line 2: not valid YAML$"),
    ],
)
def test_a_bad_kubeconfig_is_named(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(Refusal, match=f"config: .*{message}"):
        read_kubeconfig(tmp_path / "config")
