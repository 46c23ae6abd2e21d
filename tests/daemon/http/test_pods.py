import httpx
import pytest

from apportion.allocator.testing import paused_cluster

YAML = {"Content-Type": "application/yaml"}
MANIFEST = """
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  template:
    spec:
      schedulerName: volcano
      containers: [{resources: {requests: {cpu: 2}}}]
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {resources: {requests: {storage: 1Ki}}}
"""


@pytest.fixture
async def served():
    async with (
        paused_cluster(port=0) as cluster,
        httpx.AsyncClient(base_url=f"http://{cluster.daemon.http}", trust_env=False, timeout=60) as http,
    ):
        await cluster.add_agents(1)
        yield cluster, http


async def test_pods_are_submitted_listed_explained_and_deleted(served):
    cluster, http = served
    response = await http.post("/pods?role=eng&policy=pack", content=MANIFEST, headers=YAML)
    assert (response.status_code, response.json()["ids"]) == (201, [f"shop/web-{i}" for i in range(3)])
    assert "'volcano' is not honoured" in response.json()["warnings"][0]
    await cluster.settle()
    assert [each["id"] for each in (await http.get("/pods?state=running&limit=1")).json()] == ["shop/web-0"]
    view = (await http.get("/pods/shop/web-2")).json()
    assert (view["state"], view["role"], view["policy"]) == ("pending", "eng", "pack")
    assert "insufficient cpus" in (await http.get("/pods/shop/web-2/why")).json()["message"]
    assert (await http.get("/pods/counts")).json()["running"] == 2
    assert [claim["size"] for claim in (await http.get("/storage")).json()["claims"]] == [1024]
    assert (await http.delete("/storage?claims=data")).status_code == 204
    assert (await http.delete("/pods/shop/web-2")).json() == {"deleted": 1}
    assert (await http.delete("/pods?all=true&namespace=shop")).json() == {"deleted": 2}


async def test_bad_requests_get_the_status_and_the_cause(served):
    _, http = served
    await http.post("/pods", content=MANIFEST, headers=YAML)
    for request, status, cause in [
        (http.post("/pods", content=MANIFEST), 415, "Content-Type"),
        (http.post("/pods", content=MANIFEST, headers=YAML), 409, "already exists"),
        (
            http.post("/pods", json={"kind": "Pod", "metadata": {"name": "p"}}),
            400,
            "Pod 'p': spec.containers",
        ),
        (http.post("/pods", content=b"\xff", headers=YAML), 400, "not UTF-8"),
        (http.post("/pods", content="", headers=YAML), 400, "no pod or storage"),
        (http.get("/pods?limit=many"), 400, "limit"),
        (http.get("/pods?rolle=eng"), 400, "rolle"),
        (http.get("/pods/shop/absent"), 404, "no pod"),
        (http.delete("/pods"), 400, "either the ids"),
    ]:
        response = await request
        assert (response.status_code, cause in response.text) == (status, True), response.text
