"""A real control plane for tests, and short ways to fill it and to wait on it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from apportion.agents.kube.api import kinds
from apportion.bench.cases.kube_control_plane import PROGRAMS_VARIABLE, control_plane

PATIENCE_SECONDS = 60


@contextmanager
def running_cluster(*server_flags):
    """Skips the test where Kubernetes is not installed."""
    if not os.environ.get(PROGRAMS_VARIABLE):
        pytest.skip(f"needs {PROGRAMS_VARIABLE}: see .ci/install-kubernetes")
    with control_plane(*server_flags) as plane, plane.client() as http:
        yield Cluster(plane, http)


def pod_spec(cpu="1", scheduler="apportion", **more):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}
    return {"schedulerName": scheduler, "containers": [container], "terminationGracePeriodSeconds": 0} | more


def node_of(pod):
    return pod["spec"].get("nodeName")


def condition(pod, kind="PodScheduled"):
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


class Cluster:
    """The API as `admin`. Keys are `namespace/name`, or a name."""

    def __init__(self, plane, http):
        self.plane, self.http = plane, http

    def call(self, method, path, body=None, **query):
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self.http.request(method, path, json=body, params=query, headers=headers)
        assert response.is_success, response.text
        return response.json()

    def create(self, kind, key, labels=None, annotations=None, **body):
        namespace, _, name = key.rpartition("/")
        body |= {"apiVersion": f"{kind.group}/{kind.version}".lstrip("/"), "kind": kind.name}
        body["metadata"] = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        return self.call("POST", kind.path(f"{namespace}/"), body)

    def get(self, kind, key):
        return self.call("GET", kind.path(key))

    def delete(self, kind, key="", **query):
        self.call("DELETE", kind.path(key), gracePeriodSeconds=0, **query)

    def add_node(self, name, cpu="4", labels=None, **spec):
        labels = {"kubernetes.io/hostname": name} | (labels or {})
        status = {
            "capacity": {"cpu": cpu, "memory": "16Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        return self.create(kinds.NODE, name, labels, spec=spec, status=status)

    def add_pod(self, key, cpu="1", labels=None, annotations=None, **spec):
        return self.create(kinds.POD, key, labels, annotations, spec=pod_spec(cpu, **spec))

    def add_pods(self, keys, *arguments, **spec):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda key: self.add_pod(key, *arguments, **spec), keys))

    def until(self, kind, namespace, test):
        """Watch a kind until `test` likes its objects, by name. Returns them."""
        path = kind.path(f"{namespace}/")
        listed = self.call("GET", path)
        objects = {each["metadata"]["name"]: each for each in listed["items"]}
        if test(objects):
            return objects
        query = {"resourceVersion": listed["metadata"]["resourceVersion"], "timeoutSeconds": PATIENCE_SECONDS}
        with self.http.stream("GET", path, params=query | {"watch": True}, timeout=None) as response:
            for event in map(json.loads, response.iter_lines()):
                objects[name := event["object"]["metadata"]["name"]] = event["object"]
                if event["type"] == "DELETED":
                    del objects[name]
                if test(objects):
                    return objects
        states = {
            name: (each.get("spec", {}).get("nodeName"), each.get("status")) for name, each in objects.items()
        }
        raise AssertionError(f"it never came about: {str(states)[:3000]}")

    def until_pod(self, key, test):
        namespace, name = key.split("/")
        return self.until(kinds.POD, namespace, lambda pods: name in pods and test(pods[name]))[name]

    def until_bound(self, key):
        """Returns the node."""
        return node_of(self.until_pod(key, node_of))

    def until_told(self, key, words=""):
        """Until the pod's condition says why it waits, in these words. Returns the condition."""

        def told(pod):
            assert not node_of(pod), f"{key} was bound to {node_of(pod)}"
            return condition(pod).get("status") == "False" and words in condition(pod).get("message", "")

        return condition(self.until_pod(key, told))

    def until_event(self, key, reason):
        namespace, name = key.split("/")

        def found(events):
            about = (each for each in events.values() if each["involvedObject"]["name"] == name)
            return next((each for each in about if each["reason"] == reason), None)

        return found(self.until(kinds.EVENT, namespace, found))
