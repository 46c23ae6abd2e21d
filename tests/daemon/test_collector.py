"""The daemon leaves what is long-lived out of collections, so large things must go without one."""

import gc
import weakref

from apportion.allocator.daemon.collector import not_collecting
from apportion.proto.kube import read_manifests
from support.scene import paused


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
