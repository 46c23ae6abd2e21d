from support.manifests import deployment, kube, node, pod, running, template

GROUP = {"scheduling.x-k8s.io/pod-group": "g"}
IN_ONE_RACK = {"kueue.x-k8s.io/podset-required-topology": "rack"}
TWO_NODES = [node("a"), node("b")]


def members(count, cpu, labels=GROUP):
    return [pod(f"m{n}", cpu, labels) for n in range(count)]


def placed(printed):
    return sum(map(bool, printed.nodes.values()))


def test_a_gang_is_packed_where_one_by_one_would_fail(place):
    gang = [pod(f"m{n}", cpu, GROUP) for n, cpu in enumerate((6, 6, 4, 4, 4))]
    assert placed(place([node("a", 12), node("b", 12)], gang, "--json")) == 5


def test_a_gang_starts_whole_or_with_its_minimum(place):
    def group(minimum):
        return kube("PodGroup", "g", spec={"minMember": minimum})

    labelled = GROUP | {"pod-group.scheduling.sigs.k8s.io/min-available": "2"}
    assert placed(place(TWO_NODES, members(3, 3), "--json")) == 0
    assert placed(place(TWO_NODES, members(3, 3, labelled), "--json")) == 2
    assert placed(place(TWO_NODES, [*members(5, 2), group(3)], "--json")) == 4
    assert placed(place([*TWO_NODES, group(3)], members(4, 3), "--json")) == 0
    assert "has 2 of the 3 members that it needs" in place(TWO_NODES, [*members(2, 1), group(3)]).out


def test_members_that_run_count_towards_the_minimum_and_fix_the_domain(place):
    cluster = [node("a", labels={"rack": "1"}), node("b", 64, {"rack": "2"}), running("m", "a", 1, GROUP)]
    cluster.append(kube("PodGroup", "g", annotations=IN_ONE_RACK, spec={"minMember": 3}))
    assert place(cluster, members(2, 1), "--json").nodes == {"m0": "a", "m1": "a"}


def test_gangs_of_one_name_in_two_namespaces_are_two(place):
    assert place(TWO_NODES, [pod("x/p", 9, GROUP), pod("y/q", 1, GROUP)], "--json").nodes == {
        "p": None,
        "q": "a",
    }


def test_a_job_lands_in_the_tightest_rack_that_holds_it(place):
    racks = {"a": "small", "b": "tight", "c": "tight", "d": "big", "e": "big", "f": "big"}
    cluster = [node(name, labels={"rack": rack}) for name, rack in racks.items()]

    def job(size):
        return [
            kube("Job", "j", spec={"parallelism": size, "template": template(4, annotations=IN_ONE_RACK)})
        ]

    assert set(place(cluster, job(2), "--json").nodes.values()) == {"b", "c"}
    assert "its gang of 4 does not fit as a whole within one rack" in place(cluster, job(4)).out


def test_preemption_is_asked_for_and_takes_each_victim_once(place):
    cluster = [*TWO_NODES, running("low", "a", 4, priority=1), running("high", "b", 4, priority=9)]
    new = [deployment("web", 2, 3, priority=5)]
    assert place(cluster, new, "--json").nodes == {"web-0": None, "web-1": None}
    in_turn, alone = (place(cluster, new, "--json", "--preempt", *more).json for more in ([], ["--each"]))
    assert [(each["node"], each["victims"]) for each in in_turn.values()] == [
        ("a", ["default/low"]),
        (None, []),
    ]
    assert [each["victims"] for each in alone.values()] == [["default/low"]] * 2
    assert "Evicted 1 pod: default/low." in place(cluster, new, "--preempt").out


def test_only_pods_of_the_cluster_are_evicted(place):
    new = [pod("pinned", 4, nodeName="a"), pod("urgent", 4, priority=9)]
    assert place([node("a")], new, "--json", "--preempt").nodes == {"pinned": "a", "urgent": None}


def test_a_running_gang_is_evicted_whole(place):
    cluster = [*TWO_NODES, running("m0", "a", 4, GROUP), running("m1", "b", 4, GROUP)]
    found = place(cluster, [pod("p", 1, priority=9)], "--json", "--preempt").json["default/p"]
    assert found["victims"] == ["default/m0", "default/m1"]


def test_a_pod_that_names_its_node_passes_no_scheduler(place):
    cluster = [node("a", unschedulable=True), node("b", 1)]
    new = [pod("p", nodeName="a"), pod("big", 2, nodeName="b"), pod("lost", nodeName="c")]
    printed = place(cluster, new, "--json")
    assert printed.nodes == {"p": "a", "big": "b", "lost": None}
    assert (
        printed.err == "warning: pod default/big names b, whose kubelet would refuse it: insufficient cpus\n"
    )


def test_a_gated_pod_waits_and_holds_its_gang_back(place):
    gated = pod("gated", 1, GROUP, schedulingGates=[{"name": "example.com/wait"}])
    found = place(TWO_NODES, [*members(1, 1), gated], "--json")
    assert found.nodes == {"m0": None, "gated": None}
    assert "example.com/wait" in found.json["default/gated"]["message"]
