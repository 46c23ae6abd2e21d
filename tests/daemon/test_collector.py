"""The daemon leaves what is long-lived out of collections, so large things must go without one."""

import gc
import weakref

from apportion.allocator.daemon.collector import not_collecting
from apportion.proto.kube import read_manifests
from apportion.proto.messages.agents import UnregisterAgents
from apportion.proto.messages.frameworks import Teardown
from apportion.proto.messages.pods import DeletePods, SubmitPods
from support.pods import pod
from support.scene import paused, task


def test_manifests_are_freed_at_once():
    with not_collecting():
        read = weakref.ref(read_manifests('{"kind": "Namespace", "metadata": {"name": "a"}}', "text"))
        assert read() is None


async def test_a_daemon_leaves_its_process_collecting_as_before():
    before = gc.get_threshold(), len(gc.callbacks)
    async with paused():
        kept = [[] for _ in range(1_000_000)]
    assert (gc.get_threshold(), len(gc.callbacks), gc.get_freeze_count()) == (*before, 0)
    del kept


async def test_agents_frameworks_tasks_and_pods_leave_next_to_no_garbage():
    async with paused() as scene:
        await scene.call(SubmitPods([pod("first", "cpus:1000")]))
        gc.collect()
        with not_collecting():
            agents = [await scene.agent(f"a{number}", "cpus:300;mem:30000") for number in range(3)]
            framework = await scene.framework()
            await scene.advance(1)
            offer, *_ = await framework.offers()
            await framework.launch([offer], *(task(f"t{number}", "cpus:0.1") for number in range(2000)))
            await framework.call(Teardown(framework.id))
            small = [pod("p", "cpus:0.1", replicas=2000), pod("g", "cpus:0.1", replicas=2000, gang="g")]
            await scene.call(SubmitPods([*small, pod("waiting", "cpus:1000", replicas=2000)]))
            await scene.advance(1)
            await scene.call(DeletePods(all=True))
            for agent in agents:
                await agent.call(UnregisterAgents([agent.id]))
            await scene.advance(1)
            assert gc.collect() < 1000
