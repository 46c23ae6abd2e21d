"""One control plane serves all the tests here. Each gets a namespace, and leaves no nodes or pods behind."""

import itertools
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import trustme
import yaml

from apportion.agents.kube.api import kinds
from apportion.agents.kube.api.kinds import Kind
from support.kube import running_cluster
from support.processes import daemon

DEPLOY = Path(__file__).parents[3] / "deploy" / "kubernetes"
_RBAC = "rbac.authorization.k8s.io"
_INSTALLED = {
    "Namespace": kinds.NAMESPACE,
    "ServiceAccount": Kind("ServiceAccount", "serviceaccounts"),
    "ClusterRole": Kind("ClusterRole", "clusterroles", _RBAC),
    "ClusterRoleBinding": Kind("ClusterRoleBinding", "clusterrolebindings", _RBAC),
}
_running = ExitStack()
_numbers = itertools.count()


@cache
def _shared_cluster():
    """`limited` has the rights of the shipped manifests, and the group `readers` those for reading."""
    _running.callback(_shared_cluster.cache_clear)
    authority, path = trustme.CA(), Path(_running.enter_context(TemporaryDirectory()), "clients.pem")
    authority.cert_pem.write_to_path(path)
    cluster = _running.enter_context(running_cluster(f"--client-ca-file={path}"))
    cluster.authority = authority
    for name, groups in (("read-rights", ["limited", "readers"]), ("write-rights", ["limited"])):
        for plain in yaml.safe_load_all((DEPLOY / f"{name}.yaml").read_text()):
            plain.get("subjects", []).extend({"kind": "Group", "name": group} for group in groups)
            within = plain["metadata"].get("namespace", "")
            cluster.call("POST", _INSTALLED[plain["kind"]].path(f"{within}/"), plain)
    return cluster


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    try:
        return (yield)
    finally:
        if nextitem is None or nextitem.path.parent != Path(__file__).parent:
            _running.close()


@pytest.fixture
def cluster():
    cluster = _shared_cluster()
    yield cluster
    for namespace in {each["metadata"]["namespace"] for each in cluster.get(kinds.POD, "")["items"]}:
        cluster.delete(kinds.POD, f"{namespace}/")
    cluster.delete(kinds.NODE)


@pytest.fixture
def ns(cluster):
    name = f"team{next(_numbers)}"
    cluster.create(kinds.NAMESPACE, name)
    return name


@pytest.fixture
def bridge(cluster, tmp_path):
    """Starts `apportion serve`, as `limited` unless told, and waits until it has read the cluster."""

    @contextmanager
    def start(*options, kubeconfig=None, config=""):
        (tmp_path / "apportion.toml").write_text(config)
        files = ["--kubeconfig", kubeconfig or cluster.plane.kubeconfig("limited")]
        with daemon(*files, "--config", tmp_path / "apportion.toml", *options) as served:
            served.wait_for("shadowing" if "--shadow" in options else "scheduling")
            try:
                yield served
            finally:
                print(*served.lines, sep="")

    return start
