import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from apportion.agents import ServiceFramework, connect, list_pods, submit_pods
from apportion.allocator import testing
from apportion.proto import Refusal
from support.pods import pod


def test_the_cluster_and_its_handles_need_no_await():
    threads = threading.active_count()
    with testing.sync_cluster() as cluster:
        cluster.add_agents(1, "cpus:4;mem:4096")
        framework = cluster.add_framework("mine", capabilities=("PARTITION_AWARE",))
        cluster.settle()
        task = framework.launch(framework.offers[0], "cpus:1;mem:64", "serve")
        cluster.advance(1)
        cluster.fail_task(task, framework=framework)
        framework.wait_until(lambda: framework.tasks[task] == "failed")
        framework.teardown()
        assert [type(event).__name__ for event in framework] == ["Update", "Update", "Unsubscribed"]
    assert framework.tasks[task] == "failed"
    assert threading.active_count() <= threads
    with pytest.raises(Refusal, match="block has ended"):
        cluster.settle()


@pytest.mark.cluster(allocation_interval=10)
def test_the_fixture_takes_the_mark_and_wraps_every_member(sync_cluster):
    assert sync_cluster.client.clock().allocation_interval == 10
    sync_cluster.add_agents(2)
    service = sync_cluster.simulate(ServiceFramework(tasks=1))
    service.scale(2)
    with sync_cluster.connect() as client:
        client.subscribe("brief", suppressed_roles=("*",))
        sync_cluster.run(submit_pods, client, [pod("web")])
    sync_cluster.advance(10)
    assert [view.spec.name for view in sync_cluster.client.frameworks()] == ["service"]
    assert len(service.underway) == 2
    assert [view.state for view in sync_cluster.run(list_pods, sync_cluster.client)] == ["running"]


def test_threads_and_asyncio_may_share_it(sync_cluster):
    async def framework():
        return (await asyncio.to_thread(sync_cluster.add_framework, "late")).id

    with ThreadPoolExecutor() as pool:
        awaited = pool.submit(sync_cluster.wait_for_framework, "late")
        assert asyncio.run(framework()) == awaited.result()


def test_a_plain_function_can_follow_the_clock(sync_cluster):
    offered_at = []

    def react(now):
        if framework.offers:
            offered_at.append(now)
            framework.decline(refuse_seconds=9.5)

    sync_cluster.add_agents(1)
    with sync_cluster.connect() as client:
        framework = client.subscribe()
        client.follow_clock(react)
        sync_cluster.advance(30)
    assert offered_at == [0, 10, 20, 30]


def test_errors_come_out_as_themselves():
    with pytest.raises(TypeError, match="no_such_setting"), testing.sync_cluster(no_such_setting=1):
        pass
    with pytest.raises(Refusal, match="invalid role name"), testing.sync_cluster() as cluster:
        cluster.add_framework(roles="a b")


@pytest.mark.parametrize("manager", [testing.paused_cluster, lambda: connect("127.0.0.1:1")])
def test_asyncio_is_told_what_to_use(manager):
    async def enter():
        async with manager():
            pass

    with pytest.raises(RuntimeError, match=r"needs Trio.*sync_cluster"):
        asyncio.run(enter())


def test_a_missing_mark_fails_only_its_own_test(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import pytest\n"
        "async def test_unmarked(cluster): pass\n"
        "def test_plain(cluster): pass\n"
        "@pytest.mark.trio\n"
        "async def test_marked(cluster): assert await cluster.advance(1) == 1\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed, 2 errors" in done.stdout, done.stdout
    assert "@pytest.mark.trio. For any other test, take the fixture `sync_cluster`" in done.stdout
