import pytest

from apportion.proto.errors import Refusal
from apportion.proto.messages.operators import Quota
from support.core_cluster import Core, disk, parse


def test_a_sub_role_is_owed_its_ancestors_slack():
    core = Core()
    core.quota("eng", {"cpus": 5})
    core.quota("eng/web", {"cpus": 3})
    core.framework("data", "eng/data")
    core.framework("other", "a")
    core.agent("a", "cpus:5")
    assert core.settle() == {("data", "a"): "cpus:2"}
    core.framework("web", "eng/web")
    assert core.settle() == {("web", "a"): "cpus:3"}


def test_a_limit_bounds_the_subtree_and_leaves_room_for_guarantees_beneath_it():
    core = Core()
    core.quota("eng", limits={"cpus": 6})
    core.quota("eng/web", {"cpus": 2})
    core.framework("data", "eng/data/batch")
    core.agent("a", "cpus:50")
    assert core.settle() == {("data", "a"): "cpus:4"}
    assert core.obstacles("data") == {("guarantee", "eng/web"): 1}
    core.framework("web", "eng/web")
    assert core.settle() == {("web", "a"): "cpus:2"}
    assert core.obstacles("data") == {("limit", "eng"): 1}


def test_a_role_at_its_limit_is_served_again_when_anything_loosens():
    core = Core()
    core.quota("r", limits={"cpus": 1, "mem": 0})
    core.framework("f", "r", capabilities=("REVOCABLE_RESOURCES",))
    core.agent("a")
    assert core.settle() == {("f", "a"): "cpus:1"}
    core.decline(core.held("f"))
    assert core.tick() == {("f", "a"): "cpus:1"}
    core.quota("r", limits={"cpus": 2, "mem": 0})
    assert core.tick() == {("f", "a"): "cpus:1"}
    core.agent("b", [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 3}, "revocable": {}}])
    assert core.settle() == {("f", "b"): "cpus[revocable]:3"}


@pytest.mark.parametrize(("limit", "expected"), [(99, "cpus:1"), (100, "cpus:1;disk[MOUNT /m]:100")])
def test_a_mount_disk_is_offered_whole_or_not_at_all(limit, expected):
    core = Core()
    core.quota("r", limits={"disk": limit})
    core.framework("f", "r")
    core.agent("a", parse("cpus:1") + disk(100, source="MOUNT", root="/m"))
    assert core.settle() == {("f", "a"): expected}


def test_a_path_disk_is_cut_and_serves_a_guarantee():
    core = Core()
    core.quota("r", {"disk": 30}, {"disk": 30})
    core.framework("first", "a")
    core.framework("f", "r")
    core.agent("a", parse("cpus:1") + disk(100, source="PATH", root="/p"))
    assert core.settle() == {("f", "a"): "cpus:1;disk[PATH /p]:30"}


def spread_offers():
    core = Core()
    core.framework("f", "eng/web")
    core.framework("g", "ops")
    for name in "abcdef":
        core.agent(name, "cpus:4")
    core.settle()
    return core


def rescinded(core, role, guarantees=None, limits=None):
    core.quota(role, guarantees, limits)
    offers = [offer for batch in core.offers_against_quota([role]) for offer in batch]
    core.audit()
    return sorted(offer.framework_id for offer in offers)


def test_only_as_many_offers_are_rescinded_as_the_quota_needs():
    assert rescinded(spread_offers(), "eng", limits={"cpus": 12}) == []
    assert rescinded(spread_offers(), "eng", limits={"cpus": 5}) == ["f", "f"]
    assert rescinded(spread_offers(), "eng", {"cpus": 17}) == ["g", "g"]
    assert len(rescinded(spread_offers(), "absent", {"cpus": 9})) == 3


def test_siblings_make_room_under_a_limit_for_a_new_guarantee():
    core = spread_offers()
    core.agent("spare", "cpus:50")
    core.quota("eng", limits={"cpus": 12})
    assert rescinded(core, "eng/data", {"cpus": 4}) == ["f"]


@pytest.mark.parametrize(
    ("quotas", "force", "cause"),
    [
        ([Quota("r", {"cpus": 2}, {"cpus": 1})], True, "above its limit"),
        ([Quota("eng/data/x", {"cpus": 3})], True, "sub-roles of 'eng' add up to cpus:6"),
        ([Quota("eng", {"cpus": 2})], True, "sub-roles of 'eng' add up to cpus:3"),
        ([Quota("r", {"cpus": 1e16})], True, "above the limit"),
        ([Quota("r", {}, {"cpus": -1})], True, "negative"),
        ([Quota("r", {"a b": 1})], True, "invalid resource name"),
        ([Quota("r"), Quota("r")], True, "twice"),
        ([Quota("r/")], True, "invalid role name"),
        ([Quota("r", {"cpus": 4})], False, "the cluster has only cpus:8"),
        ([Quota("ops", {}, {"cpus": 1})], False, "already consumes cpus:2"),
        ([Quota("eng", {}, {"cpus": 2})], False, "above its own limit"),
    ],
)
def test_bad_quota_is_refused(quotas, force, cause):
    core = Core()
    core.framework("f", "ops/ci")
    core.agent("a", "cpus:8", [("f", "ops/ci", "cpus:2")])
    standing = [Quota("eng", {"cpus": 5}), Quota("eng/web", {"cpus": 3})]
    core.set_quotas(standing)
    with pytest.raises(Refusal, match=cause):
        core.set_quotas(quotas) if force else list(core.check_quotas_in_slices(quotas, force=False))
    assert core.quotas() == standing


def test_quotas_change_together_and_empty_ones_are_removed():
    core = Core()
    core.set_quotas([Quota("eng", {"cpus": 1}), Quota("eng/web", {"cpus": 1})])
    core.set_quotas([Quota("eng/web", {"cpus": 9}), Quota("eng", {"cpus": 9})])
    core.set_quotas([Quota("eng"), Quota("eng/web")])
    assert (core.quotas(), core.roles(), core.headroom("eng")) == ([], [], [])
