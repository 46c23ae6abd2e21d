import itertools
import random

import pytest

from apportion.allocator.placement import POLICIES
from apportion.proto.messages.pod_specs import HostPort, Spread
from support.placers import app, carry_out, node, placer_of, shape, term

every_policy = pytest.mark.parametrize("policy", POLICIES)


def gang(placer, sizes, **details):
    return [shape(placer, size, **details) for size in sizes]


@every_policy
@pytest.mark.parametrize(
    ("nodes", "sizes"),
    [
        ([12, 12], [6, 6, 4, 4, 4]),
        ([10, 10], [5, 4, 3, 3, 3, 2]),
        ([8, 4], [4, 4, 4]),
        ([12] * 50, [6] * 50 + [4] * 75),
        ([10] * 40, [5, 3, 2, 4, 3, 3] * 20),
        (["cpus:8;mem:2", "cpus:2;mem:8"], ["cpus:2;mem:2", "cpus:2;mem:8", "cpus:6"]),
        (["gpus:4"] * 2, ["gpus:2", "gpus:0.5", "gpus:2", "gpus:3", "gpus:0.5"]),
    ],
)
def test_a_gang_that_plainly_fits_is_placed(policy, nodes, sizes):
    placer = placer_of(nodes, policy)
    members = gang(placer, sizes)
    assert placer.could_fit(members)
    assert len(carry_out(placer, placer.plan(members))) == len(sizes)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_gang_is_placed_whenever_any_arrangement_fits(seed):
    dice = random.Random(seed)
    for _ in range(40):
        nodes = [dice.randint(4, 12) for _ in range(3)]
        sizes = [dice.randint(2, 7) for _ in range(dice.randint(2, 6))]
        apart = [dice.random() < 0.3 for _ in sizes]
        placer = placer_of(nodes, dice.choice(list(POLICIES)))
        loner = {"labels": {"app": "x"}, "anti_affinity": term("x")}
        members = [
            shape(placer, size, **loner if alone else {}) for size, alone in zip(sizes, apart, strict=True)
        ]
        possible = any(
            all(
                sum(itertools.compress(sizes, here)) <= room and sum(itertools.compress(apart, here)) <= 1
                for index, room in enumerate(nodes)
                for here in [[each == index for each in hosts]]
            )
            for hosts in itertools.product(range(3), repeat=len(sizes))
        )
        plan = placer.plan(members)
        assert (plan is not None) == possible, (nodes, sizes, apart)
        assert plan is None or len(carry_out(placer, plan)) == len(sizes)


@every_policy
def test_a_gang_takes_the_tightest_domain_that_holds_it(policy):
    racks = {"small/1": 64, "huge/1": 32, "huge/2": 32, "huge/3": 32, "fit/1": 8, "fit/2": 8, "bare": 64}
    placer = placer_of(racks, policy)
    placer.bind(shape(placer, 52), "small/1")
    members = gang(placer, [4] * 4)
    assert sorted(carry_out(placer, placer.plan(members, topology="rack"))) == ["fit/1"] * 2 + ["fit/2"] * 2
    assert {name[:4] for name in carry_out(placer, placer.plan(members, topology="rack"))} == {"huge"}
    assert placer.plan(gang(placer, [4] * 21), topology="rack") is None
    assert placer.could_fit(gang(placer, [4] * 24), topology="rack")
    assert not placer.could_fit(gang(placer, [4] * 25), topology="rack")
    assert placer.plan(members, topology="no-such-label") is None


@every_policy
def test_a_domain_with_enough_in_the_wrong_pieces_is_passed_over(policy):
    placer = placer_of({"a/1": 11, "a/2": 13, "b/1": 13, "b/2": 13}, policy)
    plan = placer.plan(gang(placer, [6, 6, 4, 4, 4]), topology="rack")
    assert set(carry_out(placer, plan)) == {"b/1", "b/2"}


@every_policy
def test_members_tied_by_affinity_do_not_start_in_a_rack_that_is_too_small(policy):
    placer = placer_of({"a/1": 40, "b/1": 8, **{f"c/{i}": 16 for i in range(5)}, "d/1": 40}, policy)
    members = gang(placer, [2] * 30, labels={"app": "x"}, affinity=term("x", "rack"))
    assert {name[0] for name in carry_out(placer, placer.plan([*members, shape(placer, 30)]))[:30]} == {"c"}


@every_policy
def test_members_may_need_a_smaller_one_to_come_first(policy):
    placer = placer_of([4, 9, 4], policy)
    members = [*gang(placer, [4, 4], affinity=term("head")), shape(placer, 1, labels={"app": "head"})]
    assert carry_out(placer, placer.plan(members)) == ["n1"] * 3


@every_policy
def test_a_member_leaves_its_best_node_to_one_that_has_no_other(policy):
    placer = placer_of([8, 8], policy)
    port = (HostPort(80),)
    for name in ("n0", "n1"):
        members = [shape(placer, 4, host_ports=port), shape(placer, 1, host_ports=port, node=name)]
        assert carry_out(placer.overlay(), placer.plan(members))[1] == name


@pytest.mark.parametrize("one_each", ["by size", "by anti-affinity"])
def test_the_one_rack_that_holds_a_gang_is_found_among_many_that_nearly_do(one_each):
    placer = placer_of({f"{rack}/{index}": 30 for rack in range(100) for index in range(10 + (rack == 77))})
    if one_each == "by size":
        members = gang(placer, [16] * 10 + [15] * 2)
    else:
        members = gang(placer, [1] * 11, labels={"app": "x"}, anti_affinity=term("x"))
    assert {name[:3] for name in carry_out(placer, placer.plan(members, topology="rack"))} == {"77/"}


def test_a_gang_is_bound_whole_or_not_at_all():
    placer = placer_of([2, 8])
    assert placer.place_gang(gang(placer, [3, 8])) is None
    assert [each.node for each in placer.place_gang(gang(placer, [2, 8]))] == ["n0", "n1"]


def test_members_keep_to_their_spread():
    placer = placer_of({"a/1": 64, "b/1": 2, "c/1": 2})
    details = {"labels": {"app": "x"}, "spread": (Spread("rack", app("x")),)}
    assert placer.plan(gang(placer, [1] * 8, **details)) is None
    assert carry_out(placer, placer.plan(gang(placer, [1] * 7, **details))).count("a/1") == 3


def test_a_minimum_takes_the_first_members_or_else_any_that_fit():
    placer = placer_of([8])

    def started(sizes, minimum):
        plan = placer.plan(gang(placer, sizes), minimum)
        return plan and sorted(each.member for each in plan.assignments)

    assert started([4, 4, 1, 1], 2) == [0, 1]
    assert started([9, 6, 4, 4], 2) == [2, 3]
    assert started([4, 4, 4], 3) is None
    assert started([1, 1], 3) is None


def test_a_minimum_starts_where_most_of_the_rest_can_follow():
    placer = placer_of({"a/1": 2, "b/1": 4, "c/1": 6})
    for size, rack in ((4, "b/1"), (9, "c/1")):
        assert [each.node for each in placer.plan(gang(placer, [1] * size), 2, "rack").assignments] == [
            rack
        ] * 2
    placer.add_node(node("c/2", 1))
    assert placer.nodes_beside("c/1", "rack") == ["c/1", "c/2"]


def test_given_nodes_are_used_in_their_order_and_vetoes_are_kept():
    placer = placer_of([8, 2, 2, 8])
    members = gang(placer, [1, 1, 1])
    for last in (members[2], shape(placer, 1, host_ports=(HostPort(80),))):
        plan = placer.plan([*members[:2], last], nodes=["n2", "n1", "gone", "n0"])
        assert sorted(each.node for each in plan.assignments) == ["n1", "n2", "n2"]
    assert placer.plan(members, nodes=["n1"]) is None
    assert carry_out(placer, placer.plan(members, vetoes={1: {"n0", "n1", "n3"}}))[1] == "n2"
    assert carry_out(placer, placer.plan(members[:1], vetoes={0: {"n0", "n2", "n3"}})) == ["n1"]


def test_the_placer_tells_whether_the_cluster_has_enough_in_all():
    placer = placer_of([4, 4])
    assert placer.has_total_room_for({"cpus": 8000})
    assert not placer.has_total_room_for({"cpus": 8000, "gpus": 1})
    placer.place(shape(placer, 0.001))
    assert not placer.has_total_room_for({"cpus": 8000})


def test_a_hopeless_puzzle_is_given_up():
    placer = placer_of([101] * 40)  # Every size is even, so each node wastes one CPU.
    sizes = [14 + 2 * (index % 20) for index in range(120)]
    assert placer.plan(gang(placer, [*sizes, 4020 - sum(sizes)])) is None


@pytest.mark.parametrize(
    ("policy", "nodes_used"), [("default", 100), ("fair", 100), ("pack", 60), ("best-fit", 60)]
)
def test_a_very_large_gang_spreads_or_packs_as_its_policy_does(policy, nodes_used):
    placer = placer_of([100] * 100, policy)
    assert len(set(carry_out(placer, placer.plan([shape(placer, 1)] * 6000)))) == nodes_used


@every_policy
def test_the_kinds_of_a_very_large_gang_share_room_and_pod_limits(policy):
    placer = placer_of([], policy)
    for number in range(60):
        placer.add_node(node(f"n{number}", "cpus:200;gpus:2", max_pods=100))
    members = [shape(placer, "cpus:20;gpus:1")] * 120 + [shape(placer, 1)] * 5880
    assert placer.plan([*members, members[-1]]) is None
    assert len(carry_out(placer, placer.plan(members))) == 6000
