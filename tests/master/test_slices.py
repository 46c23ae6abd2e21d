"""Long commands, stopped between slices: others may come in there, and so may a crash."""

from itertools import islice
from random import Random

import pytest

from apportion.allocator.daemon import Settings
from apportion.allocator.daemon.placing import Placing
from apportion.allocator.master.access import Peer
from apportion.allocator.master.master import Master
from apportion.allocator.master.slices import finish
from apportion.allocator.master.stored import encode
from apportion.proto import Refusal, Resources
from apportion.proto.messages import external, pods, queries
from apportion.proto.messages.agents import AgentSpec, RegisterAgents, Registration, UnregisterAgents
from apportion.proto.messages.frameworks import Decline, FrameworkSpec, Subscribe
from apportion.proto.messages.operators import Quota, SetQuotas, SetWeights
from apportion.proto.messages.pod_specs import Claim, Storage, Volume
from support.pods import pod


class Stepped:
    def __init__(self, agents=0, stored=()):
        settings, self.stored, self.peer = Settings(), dict(stored), Peer("test")
        options = settings.rules(), settings.timeouts(), Placing(settings).options
        self.master = Master(*options, now=None, stored=self.stored)
        self.register(*(f"a{number}" for number in range(agents)))

    def register(self, *names):
        self.apply(
            RegisterAgents([Registration(AgentSpec(name, Resources.parse("cpus:1"))) for name in names])
        )

    def apply(self, command):
        return self.master.apply(self.peer, command)

    def begin(self, command):
        return self.master.begin(self.peer, command)

    def commit(self):
        """Returns whether anything was written."""
        writes = encode(self.master.take_effects().writes)
        if writes:
            self.stored = {key: value for key, value in (self.stored | writes).items() if value is not None}
        return bool(writes)

    def crashed(self):
        self.commit()
        return Stepped(stored=self.stored)

    def placed(self):
        while self.master.allocate():
            pass
        return {each.id: each.node for each in self.apply(pods.GetPods()) if each.node}


def nested_quotas(seed):
    """Valid, and tight enough that few mixtures of two of them are."""
    random, quotas, total = Random(seed), [], 0
    for team in range(30):
        cpus = [random.randrange(5) for _ in range(40)]
        quotas += [
            Quota(f"org/{team}/{i}", {"cpus": each} if each else {}, {"mem": 1})
            for i, each in enumerate(cpus)
        ]
        quotas.append(Quota(f"org/{team}", random.choice([{}, {"cpus": sum(cpus)}]), {"mem": 1}))
        total += sum(cpus)
    return sorted([*quotas, Quota("org", {"cpus": total})], key=lambda quota: quota.role)


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_leaves_all_of_a_large_change_of_quota_or_none(seed):
    stepped, before, after = Stepped(), nested_quotas(seed), nested_quotas(seed + 1)
    stepped.apply(SetQuotas(before, force=True))
    outcomes = []
    for _ in stepped.begin(SetQuotas(after, force=True)):
        if stepped.commit():
            stepped.apply(queries.Audit())
            outcomes.append(stepped.crashed().crashed().apply(queries.GetQuotas()))
    assert len(outcomes) > 3 and outcomes == [before] + [after] * (len(outcomes) - 1)

    restarted = stepped.crashed()
    restarted.apply(SetQuotas([Quota("org")]))
    assert restarted.crashed().apply(queries.GetQuotas()) == after[1:]


def test_a_change_of_quota_is_judged_after_the_one_under_way():
    stepped = Stepped()
    stepped.apply(SetQuotas([Quota("org", {"cpus": 1000})], force=True))
    large = stepped.begin(SetQuotas([Quota(f"org/{i}", {"cpus": 1}) for i in range(1000)], force=True))
    list(islice(large, 1500))
    late = stepped.begin(SetQuotas([Quota("org/late", {"cpus": 1})], force=True))
    list(islice(late, 100))
    finish(large)
    with pytest.raises(Refusal, match="add up to cpus:1001"):
        finish(late)


def test_rescinding_for_quota_allows_for_offers_that_are_answered_meanwhile():
    stepped = Stepped(agents=5000)
    framework_id = stepped.apply(Subscribe(FrameworkSpec(roles=("eng",))))
    stepped.master.allocate()
    ids = sorted(offer.id for offer in stepped.apply(queries.GetOffers(limit=5000)))
    work = stepped.begin(SetQuotas([Quota("eng", limits={"cpus": 10})]))
    while len(stepped.apply(queries.GetOffers(limit=5000))) == 5000:
        next(work)
    stepped.apply(Decline(framework_id, ids[::2], 0))
    finish(work)
    assert sorted(offer.id for offer in stepped.apply(queries.GetOffers())) == ids[1:20:2]
    stepped.apply(queries.Audit())


@pytest.mark.parametrize("slices", range(1, 6))
def test_agents_and_pods_may_come_and_go_while_the_first_pod_is_taken(slices):
    stepped = Stepped(agents=4)
    first = stepped.begin(pods.SubmitPods([pod("first", replicas=4)]))
    list(islice(first, slices))
    stepped.apply(UnregisterAgents(["a0", "a3"]))
    stepped.register("late", "a0")
    stepped.apply(pods.SubmitPods([pod("second")]))
    finish(first)
    assert sorted(stepped.placed().values()) == ["a0", "a1", "a2", "late"]


@pytest.mark.parametrize("slices", [1, 2, 3])
def test_a_slow_registration_does_not_displace_one_that_began_after_it(slices):
    stepped, old, new = Stepped(agents=3), Peer("old"), Peer("new")
    specs = [AgentSpec(name, Resources.parse("cpus:1")) for name in ("a0", "a1", "a2")]
    returning = RegisterAgents([Registration(spec, returning=True) for spec in specs])
    slow = stepped.master.begin(old, returning)
    list(islice(slow, slices))
    stepped.master.apply(new, returning)
    finish(slow)
    assert (old.agent_ids, new.agent_ids) == (set(), {"a0", "a1", "a2"})


def test_a_waiting_subscription_does_not_displace_one_that_began_after_it():
    stepped, old, new = Stepped(agents=4500), Peer("old"), Peer("new")
    framework_id = stepped.apply(Subscribe(FrameworkSpec(failover_timeout=60)))
    stepped.master.allocate()
    leaving = stepped.master.disconnect(stepped.peer)
    next(leaving)
    slow, quick = (
        stepped.master.begin(peer, Subscribe(FrameworkSpec(), framework_id)) for peer in (old, new)
    )
    next(slow)
    next(quick)
    finish(leaving)
    finish(quick)
    with pytest.raises(Refusal, match="since subscribed elsewhere"):
        finish(slow)
    assert new.framework_ids == {framework_id}


def with_storage():
    stepped, names = Stepped(agents=1), tuple(f"v{number}" for number in range(1200))
    storage = Storage((), tuple(Volume(name, 1) for name in names), tuple(Claim(name, 1) for name in names))
    stepped.apply(pods.SubmitPods([], storage=storage))
    return stepped, pods.DeleteStorage((), names, names)


@pytest.mark.parametrize("slices", [1, 4000, 5500, 7201, 7203])
def test_storage_that_a_pod_asks_for_is_deleted_whole_or_not_at_all(slices):
    stepped, delete = with_storage()
    work = stepped.begin(delete)
    list(islice(work, slices))
    stepped.apply(pods.SubmitPods([pod("user", claims=("v0",)), pod("other", claims=("v1199",))]))
    if stepped.placed():
        with pytest.raises(Refusal, match="in use by a pod"):
            finish(work)
    else:
        finish(work)
    left = stepped.crashed().apply(pods.GetStorage(limit=5000))
    assert len(left.volumes) == len(left.claims) == (1200 if stepped.placed() else 0)


def test_pages_of_storage_follow_on():
    stepped, _ = with_storage()
    keys, after = [], ""
    while page := stepped.apply(pods.GetStorage(after=after, limit=700)):
        keys += [f"claim/{each.id}" for each in page.claims] + [
            f"volume/{each.name}" for each in page.volumes
        ]
        after = keys[-1]
    assert len(keys) == 2400 and keys == sorted(set(keys))


def test_a_bridge_takes_over_once_the_last_one_is_forgotten():
    stepped, old = Stepped(), Peer("old")
    mirror = external.MirrorPods([external.ExternalPod(pod(f"p{i}"), "eng") for i in range(300)])
    stepped.master.apply(old, mirror)
    leaving = stepped.master.disconnect(old)
    next(leaving)
    coming = stepped.begin(mirror)
    list(islice(coming, 10))
    finish(leaving)
    assert finish(coming) == {}
    assert stepped.apply(pods.CountPods())["pending"] == 300


def after_each_crash(stepped, command, look):
    """What is seen after a crash at each point at which the command has written something."""
    stepped.commit()
    seen = [look(stepped.crashed().crashed()) for _ in stepped.begin(command) if stepped.commit()]
    stepped.commit()
    assert len(seen) > 1 and not any(
        "-change/" in key or "-stop/" in key or "-deletion/" in key for key in stepped.stored
    )
    return seen


def test_a_change_of_weights_that_a_crash_cuts_short_is_finished():
    weights = {"a": 2, "b": 3, "c": 4}
    seen = after_each_crash(Stepped(), SetWeights(weights), lambda each: each.apply(queries.GetWeights()))
    assert seen == [weights] * 3


def test_a_deletion_of_storage_that_a_crash_cuts_short_is_finished():
    stepped, delete = with_storage()
    assert not any(after_each_crash(stepped, delete, lambda each: each.apply(pods.GetStorage())))


@pytest.mark.parametrize(("kind", "killed"), [(pods.DeletePods, 0), (pods.KillPods, 500)])
def test_stopping_pods_is_finished_after_a_crash(kind, killed):
    stepped, doomed = Stepped(), pod("doomed", replicas=500)
    stepped.apply(pods.SubmitPods([doomed, pod("spared")]))
    for counts in after_each_crash(
        stepped, kind(tuple(doomed.ids())), lambda each: each.apply(pods.CountPods())
    ):
        assert (counts["pending"], counts.get("killed", 0)) == (1, killed)


def test_claims_that_come_apart_each_get_the_smallest_volume_left():
    stepped = Stepped()

    def add(volumes=(), claims=()):
        storage = Storage((), tuple(Volume(f"v{size}", size) for size in volumes), tuple(claims))
        stepped.apply(pods.SubmitPods([], storage=storage))

    add([5, 6, 9], [Claim("a", 1)])
    stepped.apply(pods.DeleteStorage(volumes=("v6",)))
    add([7])
    add(claims=[Claim("b", 1), Claim("c", 10)])
    add([12, 11])
    bound = {claim.name: claim.volume for claim in stepped.apply(pods.GetStorage()).claims}
    assert bound == {"a": "v5", "b": "v7", "c": "v11"}


def with_a_gang_half_started():
    """Its 2,000 members fill twenty agents."""
    stepped = Stepped(agents=20)
    stepped.apply(pods.SubmitPods([pod("m", "cpus:0.01", gang="g", replicas=2000)]))
    stepped.master.allocate()
    stepped.master.work()
    assert 0 < stepped.apply(pods.CountPods())["bound"] < 2000
    return stepped


def settled(stepped):
    while stepped.master.work() or stepped.master.allocate():
        pass
    stepped.apply(queries.Audit())
    return {state: count for state, count in stepped.apply(pods.CountPods()).items() if count}


def test_nobody_takes_the_room_of_a_large_gang_while_it_starts():
    stepped = with_a_gang_half_started()
    assert stepped.apply(pods.GetPods(state="pending", limit=1))[0].reason == "its gang is starting"
    stepped.apply(pods.SubmitPods([pod("urgent", "cpus:0.01", priority=9)], "other"))
    stepped.apply(Subscribe(FrameworkSpec("greedy")))
    stepped.master.allocate()
    assert stepped.apply(queries.GetOffers()) == []
    assert settled(stepped) == {"bound": 2000, "pending": 1}
    assert stepped.apply(pods.GetPods(state="pending"))[0].id == "default/urgent"


def test_a_member_that_is_killed_while_its_large_gang_starts_gives_its_room_back():
    stepped = with_a_gang_half_started()
    stepped.apply(pods.KillPods(("m-1999",)))
    stepped.apply(pods.SubmitPods([pod("next", "cpus:0.01", replicas=2)]))
    assert settled(stepped) == {"bound": 2000, "killed": 1, "pending": 1}


def test_an_agent_that_leaves_while_a_large_gang_starts_loses_its_members_there():
    stepped = with_a_gang_half_started()
    stepped.apply(UnregisterAgents(["a19"]))
    stepped.register("a19")
    stepped.apply(pods.SubmitPods([pod("next")]))
    assert settled(stepped) == {"bound": 1901, "lost": 100}


def test_the_rest_of_a_large_gang_follows_after_a_crash():
    stepped = with_a_gang_half_started().crashed()
    stepped.register(*(f"a{number}" for number in range(20)))
    assert settled(stepped).keys() <= {"bound", "lost"}
    last = stepped.apply(queries.GetTasks(task_id="default/m-1999"))[0].spec.gang
    assert last.rank == last.size - 1


def test_the_placer_hears_of_many_changed_agents_over_several_steps():
    stepped = Stepped(agents=6000)
    stepped.apply(pods.SubmitPods([pod("p")]))
    stepped.master.allocate()
    assert stepped.master.allocating and stepped.apply(pods.CountPods())["pending"] == 1
    assert settled(stepped) == {"bound": 1}


def test_a_step_places_fewer_pods_if_each_needs_a_search_of_all_nodes():
    stepped = Stepped(agents=3000)
    stepped.apply(pods.SubmitPods([pod("first")]))

    def started_in_one_step(submitted):
        before = settled(stepped)["bound"]
        stepped.apply(pods.SubmitPods(submitted))
        stepped.master.allocate()
        return stepped.apply(pods.CountPods())["bound"] - before

    unlike = [pod(f"u{number}", f"cpus:{number / 1000}") for number in range(1, 500)]
    assert 0 < 2 * started_in_one_step(unlike) < started_in_one_step([pod("alike", replicas=500)])
