import pytest

from apportion.allocator.placement import POLICIES
from apportion.bench.simulate.fill import draw_pods
from apportion.bench.simulate.runs import choose_nodes, fill_runs
from apportion.bench.simulate.trace import Job, Node, Request
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec
from support.gpu_traces import Ledger, random_trace, read_trace, write_trace

NODES = [Node.of(AgentSpec("n", Resources.parse("cpus:0.008;gpus:10")))]
ONE_GPU = Request(1, 1, 1, 1000)


def checked_allocations(nodes_path, pods_path, policies, seed):
    nodes, pods = read_trace(nodes_path, pods_path, timed=False)
    trace = choose_nodes(nodes, pods, fill=True)[0], pods
    shares = []
    for run in fill_runs(*trace, [POLICIES[name] for name in policies], 1.3, range(seed, seed + 1)):
        ledger = Ledger(nodes_path, pods_path)
        for each in run.placed:
            ledger.charge(run.copies.get(each.job.name, each.job.name), each.node, each.gpus)
            assert ledger.nodes[each.node]["gpu"] != "0"
        assert run.allocation("gpu") == pytest.approx(ledger.gpu_allocation())
        assert [each.start for each in run.placed] == sorted(each.start for each in run.placed)
        shares.append(run.allocation("gpu"))
    return shares


def test_copies_follow_the_shuffled_pods_under_names_of_their_own():
    pods = [Job("a", ONE_GPU), Job("a-copy-1", ONE_GPU), Job("cpu", Request(1, 1))]
    drawn, copies = draw_pods(NODES, pods, 1.3, seed=1)
    assert {pod.name for pod in drawn[:3]} == {pod.name for pod in pods}
    assert sum(pod.request.devices for pod in drawn) == 13
    assert len({pod.name for pod in drawn}) == len(drawn)
    assert list(copies) == [pod.name for pod in drawn[3:]]
    assert all(name.rpartition("-copy-")[0] == original for name, original in copies.items())
    assert draw_pods(NODES, pods, 1.3, seed=1) == (drawn, copies) != draw_pods(NODES, pods, 1.3, seed=2)


def test_without_gpus_it_is_the_cpus_that_are_filled():
    assert len(draw_pods(NODES, [Job("a", Request(1))], 1.5, seed=0)[0]) == 12


def test_a_list_that_asks_for_too_much_already_is_cut_short():
    drawn, copies = draw_pods(NODES, [Job(str(index), ONE_GPU) for index in range(50)], 0.5, seed=0)
    assert (len(drawn), copies) == (5, {})


@pytest.mark.parametrize(
    ("nodes", "asked", "fill", "problem"),
    [
        (NODES, Request(0, 1), 1.3, "no pod asks for any"),
        ([], ONE_GPU, 1.3, "no node has any"),
        (NODES, ONE_GPU, 1e300, "limit of 2,000,000 pods"),
    ],
)
def test_a_fill_that_cannot_be_reached_is_refused(nodes, asked, fill, problem):
    with pytest.raises(Refusal, match=problem):
        draw_pods(nodes, [Job("a", asked)], fill, seed=0)


@pytest.mark.parametrize("seed", range(2))
def test_defrag_gives_out_the_most_on_a_made_up_workload(tmp_path, seed):
    paths = write_trace(tmp_path, *random_trace(seed, node_count=150, pod_count=400))
    defrag, *others = checked_allocations(*paths, ["defrag", "best-fit", "default", "random"], seed)
    assert defrag > max(others)


@pytest.mark.parametrize(
    ("workload", "seed", "papers_best_fit", "papers_own"),
    [("default", 0, 0.9308, 0.9539), pytest.param("gpuspec33", 1, 0.9309, 0.9455, marks=pytest.mark.slow)],
)
def test_the_papers_experiment(shared, workload, seed, papers_best_fit, papers_own):
    paths = shared / "openb/openb_node_list_all_node.csv", shared / f"openb/openb_pod_list_{workload}.csv"
    best_fit, defrag = checked_allocations(*paths, ["best-fit", "defrag"], seed)
    assert best_fit == pytest.approx(papers_best_fit, abs=0.005)
    assert defrag > papers_own
