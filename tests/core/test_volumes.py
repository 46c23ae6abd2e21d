import pytest

from apportion.proto.errors import Refusal
from support.core_cluster import Core, disk, parse

VOLUME = disk(100, "r", volume_id="v", shared=True)
TASK = parse("cpus:1") + VOLUME


def sharing():
    core = Core()
    for name in "fg":
        core.framework(name, "r", capabilities=("SHARED_RESOURCES",), min_allocatable={"r": []})
    core.agent("a", parse("cpus:100;disk:100") + VOLUME)
    return core


def test_a_shared_volume_is_offered_once_a_cycle_even_while_in_use():
    core = sharing()
    assert list(core.settle()) == [("f", "a")]
    core.accept(core.held("f"), [], [TASK, TASK])
    assert core.tick() == {("g", "a"): "cpus:98;disk(r)[shared volume v]:100;disk:100"}
    assert core.tick() == {("f", "a"): "disk(r)[shared volume v]:100"}


def test_a_shared_volume_counts_once_and_is_in_use_until_its_last_task_ends():
    core = sharing()
    core.settle()
    core.accept(core.held("f"), [], [TASK, TASK])
    core.use("g", "r", "a", TASK)
    (role,) = core.roles()
    assert (role.share, role.used) == (0.5, {"cpus": 3, "disk": 100})
    for name in "ffg":
        assert core.volume_in_use("a", VOLUME)
        with pytest.raises(Refusal, match="in use"):
            core.convert("a", VOLUME, parse("disk(r):100"))
        core.finish(name, "r", "a", TASK)
    core.convert("a", VOLUME, parse("disk(r):100"))
    assert core.free_on("a") == parse("cpus:100;disk:100;disk(r):100")
    core.audit()


def test_a_shared_volume_needs_the_capability():
    core = Core()
    core.framework("f", "r")
    core.agent("a", TASK)
    assert core.settle() == {("f", "a"): "cpus:1"}


def test_an_operator_cannot_unreserve_what_is_in_use():
    core = Core()
    core.framework("f", "r", suppressed_roles=("r",))
    core.agent("a", "cpus(r):4", [("f", "r", "cpus(r):3")])
    with pytest.raises(Refusal, match="in use"):
        core.convert("a", parse("cpus(r):2"), parse("cpus:2"))
    core.convert("a", parse("cpus(r):1"), parse("cpus:1"))
    assert core.total_of("a") == parse("cpus:1;cpus(r):3")
    assert core.roles()[0].reserved == {"cpus": 3}


def test_a_volume_cannot_be_created_twice():
    core = Core()
    core.agent("a", "disk(r):200")
    core.convert("a", parse("disk(r):100"), VOLUME)
    with pytest.raises(Refusal, match="already exists"):
        core.convert("a", parse("disk(r):100"), VOLUME)
