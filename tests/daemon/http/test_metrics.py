import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from apportion.allocator.testing import paused_cluster
from apportion.proto.messages.pods import Pod, SubmitPods
from apportion.proto.resources import Resources
from support.etcd import etcd_cluster
from support.processes import daemon

ROOT, ALERTS = Path(__file__).parents[3], "deploy/prometheus/alerts.yml"
pytestmark = pytest.mark.cluster(port=0, order="id")


async def get(cluster, path, **options):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
        return await http.get(f"http://{cluster.daemon.http}{path}", **options)


def parse(text):
    """Values by name, then the labels' values in the order of the labels' names."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}
    assert len(values) == len(samples), "Prometheus drops a series that comes twice"
    return values


async def scrape(cluster):
    return parse((await get(cluster, "/metrics")).raise_for_status().text)


async def snapshot(cluster):
    return (await get(cluster, "/metrics/snapshot")).raise_for_status().json()


async def make_busy(cluster):
    """Of four offers, one runs a task, one ran a task that finished, one is declined and one is held."""
    await cluster.add_agents(4, "cpus:4;mem:4096")
    await cluster.client.set_weights({"eng/web": 2})
    await cluster.client.set_quota("eng", limits="cpus:100;gpus:0")
    await cluster.client.set_quota("idle", guarantees="gpus:2", force=True)
    web = await cluster.add_framework("web", "eng/web")
    await cluster.settle()
    first, second, third, _ = web.offers
    await web.launch(first, "cpus:2;mem:1024", refuse_seconds=60)
    await web.decline(third, 60)
    await web.suppress()
    await web.launch(second, "cpus:4;mem:4096", "sleep 1", refuse_seconds=0)
    await cluster.advance(2)


async def test_prometheus_reads_offers_tasks_shares_and_quota(cluster):
    await make_busy(cluster)
    expected = {
        ("apportion_leader",): 1,
        ("apportion_offers_made_total",): 4,
        ("apportion_offers_accepted_total",): 2,
        ("apportion_offers_declined_total",): 1,
        ("apportion_offers_outstanding",): 1,
        ("apportion_filters",): 2,
        ("apportion_agents", "active"): 4,
        ("apportion_frameworks", "connected"): 1,
        ("apportion_tasks", "running"): 1,
        ("apportion_tasks", "staging"): 0,
        ("apportion_tasks_ended_total", "finished"): 1,
        ("apportion_tasks_ended_total", "failed"): 0,
        ("apportion_resources_capacity", "cpus"): 16,
        ("apportion_resources_used", "mem"): 1024,
        ("apportion_resources_offered", "cpus"): 4,
        ("apportion_role_share", "eng/web"): 6 / 16,
        ("apportion_role_weight", "eng/web"): 2,
        ("apportion_role_used", "cpus", "eng"): 2,
        ("apportion_role_quota_limit", "cpus", "eng"): 100,
        ("apportion_role_quota_limit", "gpus", "eng"): 0,
        ("apportion_role_quota_guarantee", "gpus", "idle"): 2,
        ("apportion_role_quota_consumed", "gpus", "idle"): 0,
        ("apportion_queue_depth", "uncommitted"): 0,
    }
    values = await scrape(cluster)
    assert {key: values.get(key) for key in expected} == expected


async def test_histograms_accumulate_every_cycle_and_commit(tmp_path):
    async with paused_cluster(port=0, state=str(tmp_path / "state.db")) as cluster:
        await make_busy(cluster)
        values = await scrape(cluster)
    for timing in ("cycle", "cycle_wait", "commit"):
        name = f"apportion_{timing}_seconds"
        buckets = [count for key, count in values.items() if key[0] == f"{name}_bucket"]
        assert buckets == sorted(buckets)
        assert values[f"{name}_bucket", "+Inf"] == values[f"{name}_count",] > 0


async def test_any_role_name_comes_back_as_it_was(cluster):
    roles = ['a"b', 'x"}1', "{y=2},", "#HELP", "größe/日本", "<script>", "a_b", "a-b", "*"]
    await cluster.add_framework("odd", roles)
    values, named = await scrape(cluster), await snapshot(cluster)
    for role in roles:
        assert values["apportion_role_weight", role] == 1
        assert named[f"allocator/mesos/roles/{role}/shares/dominant"] == 0


async def test_pods_are_counted_by_state(cluster):
    await cluster.add_agents(1, "cpus:4;mem:4096")
    await cluster.client.call(SubmitPods([Pod("p", Resources.parse("cpus:3"), replicas=3)]))
    await cluster.advance(1)
    values = await scrape(cluster)
    assert [values["apportion_pods", state] for state in ("running", "pending", "failed")] == [1, 2, 0]


async def test_the_snapshot_has_mesos_names_and_meanings(cluster):
    await make_busy(cluster)
    await cluster.add_agents(1, "slots:3")
    await cluster.client.deactivate_agent("agent-00004")
    expected = {
        "master/elected": 1,
        "master/slaves_connected": 5,
        "master/slaves_active": 4,
        "master/slaves_inactive": 1,
        "master/frameworks_active": 1,
        "master/outstanding_offers": 1,
        "master/tasks_running": 1,
        "master/tasks_finished": 1,
        "master/cpus_total": 16,
        "master/cpus_used": 2,
        "master/cpus_percent": 2 / 16,
        "master/gpus_percent": 0,
        "allocator/mesos/resources/cpus/offered_or_allocated": 6,
        "allocator/mesos/resources/slots/total": 3,
        "allocator/mesos/roles/eng/web/shares/dominant": 6 / 16 / 2,
        "allocator/mesos/offer_filters/roles/eng/web/active": 2,
        "allocator/mesos/quota/roles/eng/resources/cpus/limit": 100,
        "allocator/mesos/quota/roles/eng/resources/cpus/offered_or_allocated": 6,
        "allocator/mesos/quota/roles/idle/resources/gpus/guarantee": 2,
    }
    named = await snapshot(cluster)
    assert {name: named.get(name) for name in expected} == expected

    run = "allocator/mesos/allocation_run_ms"
    assert named[f"{run}/count"] == named["allocator/mesos/allocation_runs"]
    assert 0 < named[f"{run}/min"] <= named[f"{run}/p50"] <= named[f"{run}/p9999"] <= named[f"{run}/max"]


async def test_the_manual_gives_every_prometheus_metric_its_type_labels_and_states(cluster):
    await make_busy(cluster)
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    rows = {
        name: row
        for row in manual.splitlines()
        if row.startswith("| `apportion_")
        for name in re.findall(r"`(apportion_\w+)`", row)
    }
    served = set()
    for family in text_string_to_metric_families((await get(cluster, "/metrics")).text):
        if (name := family.name + "_total" * (family.type == "counter")).startswith("apportion_"):
            served.add(name)
            assert name.endswith("_seconds") == (family.type == "histogram")
            for labels in (sample.labels for sample in family.samples):
                words = {*labels, labels.get("state"), labels.get("queue")} - {"le", None}
                assert all(f"`{word}`" in rows[name] for word in words), name
    assert set(rows) == served
    assert set(re.findall(r"apportion_\w+(?<!_bucket)\b", (ROOT / ALERTS).read_text())) <= served


def test_promtool_passes_the_alert_rules():
    if not (promtool := shutil.which("promtool")):
        pytest.skip("needs promtool")
    tests = (ROOT / ALERTS).with_name("alerts_test.yml")
    done = subprocess.run([promtool, "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


async def test_roles_beyond_one_page_are_each_counted_once(cluster):
    weights = {f"r{number % 9}{'-/'[number % 2]}{number}": 2 for number in range(700)}
    await cluster.client.set_weights(weights)
    values = await scrape(cluster)
    assert {role: values["apportion_role_weight", role] for role in weights} == weights


@pytest.mark.parametrize("path", ["/metrics", "/metrics/snapshot"])
async def test_only_an_operator_may_read_metrics(tmp_path, path):
    credentials = tmp_path / "credentials.toml"
    credentials.write_text(
        "".join(f'[principals.{who}]\nsecret = "s3cret"\nmay = ["{who}"]\n' for who in ("operator", "agent"))
    )
    credentials.chmod(0o600)
    async with paused_cluster(port=0, credentials=credentials) as cluster:
        assert (await get(cluster, path)).status_code == 401
        assert (await get(cluster, path, auth=("agent", "s3cret"))).status_code == 403
        assert (await get(cluster, path, auth=("operator", "s3cret"))).status_code == 200


def test_a_standby_answers_for_itself():
    with etcd_cluster() as etcd, daemon("--lease-seconds", 60, state=etcd.url("metrics")) as leader:
        leader.wait_for("leading")
        with (
            daemon(state=etcd.url("metrics")) as standby,
            httpx.Client(base_url=f"http://{standby.http}", trust_env=False, timeout=60) as http,
        ):
            ours = {
                key: value for key, value in parse(http.get("/metrics").text).items() if "apportion" in key[0]
            }
            assert ours == {("apportion_leader",): 0}
            assert http.get("/metrics/snapshot").json()["master/elected"] == 0


@pytest.mark.cluster(port=0, preemption=True)
async def test_nominations_backfills_and_evictions_are_counted(cluster):
    async def submit(role, name, cpus, **more):
        await cluster.client.call(SubmitPods([Pod(name, Resources.parse(f"cpus:{cpus}"), **more)], role))

    await cluster.add_agents(2, "cpus:4")
    await submit("batch", "small", 1, replicas=8)
    await cluster.advance(1)
    await submit("research", "large", 4)
    await cluster.advance(120)
    values = await scrape(cluster)
    assert (values["apportion_evictions_total",], values["apportion_backfills_total",]) == (4, 0)
    assert values["apportion_nominations_total",] >= 1
    assert values["apportion_role_deserved_share", "research"] == pytest.approx(0.5)
