from contextlib import nullcontext
from itertools import groupby

import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

from apportion.agents.client.pods import list_pods, submit_pods
from apportion.allocator.daemon import Settings
from apportion.allocator.placement import POLICIES
from apportion.allocator.testing import paused_cluster
from apportion.bench.simulate import drawing
from apportion.bench.simulate.inputs import Inputs
from apportion.bench.simulate.runs import timed_runs
from apportion.bench.simulate.trace import Job, Node, Request, pod_for
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec
from support.gpu_traces import Ledger, random_trace, read_trace, write_trace


@pytest.fixture
def play(tmp_path):
    def play(nodes, pods, policy="best-fit"):
        trace = read_trace(*write_trace(tmp_path, nodes, pods))
        (run,) = timed_runs(*trace, [POLICIES[policy]], Settings())
        return run

    return play


def test_room_is_kept_for_a_waiting_pod_which_then_runs_for_its_whole_length(play):
    pods = ["a,1,1,1,1000,,0,10", "big,1,1,2,1000,,1,6", "small,1,1,1,1000,,2,4", "last,1,1,1,500,,11,"]
    run = play(["n,8,8,2,T4"], pods)
    assert run.starts == {"a": 0, "big": 10, "small": 15, "last": 15}
    assert list(map(run.wait, run.jobs)) == [0, 9, 13, 4]
    assert run.history.time.tolist() == [0, 1, 2, 10, 11, 15, 17]
    assert run.history.gpu.tolist() == [0.5, 0.5, 0.5, 1, 1, 0.75, 0.25]
    assert run.history.unplaced_pods.tolist() == [0, 1, 2, 1, 2, 0, 0]
    assert run.history.mean(run.history.gpu) == pytest.approx(11.5 / 17)


def cpus(count):
    return Request(1000 * count)


def starts(nodes, jobs):
    specs = [
        Node.of(AgentSpec(f"n{index}", Resources.parse(f"cpus:{size}"))) for index, size in enumerate(nodes)
    ]
    (run,) = timed_runs(specs, jobs, [POLICIES["default"]], Settings())
    return run.starts


@pytest.mark.parametrize(("limit", "start"), [(90, 2), (200, 110)])
def test_only_the_time_asked_for_lets_a_job_backfill(limit, start):
    jobs = [
        Job("a", cpus(1), 0, 100, 100),
        Job("big", cpus(2), 1, 10, 10),
        Job("brief", cpus(1), 2, 5, limit),
    ]
    assert starts([2], jobs) == {"a": 0, "big": 100, "brief": start}


def test_a_job_is_ended_at_its_limit_and_a_higher_priority_goes_first():
    jobs = [Job("a", cpus(1), 0, None, 30), Job("low", cpus(1), 1, 5), Job("high", cpus(1), 2, 5, priority=1)]
    assert starts([1], jobs) == {"a": 0, "high": 30, "low": 35}


def test_gangs_start_together():
    jobs = [Job("early", cpus(1), 0, 5, gang="g"), Job("late", cpus(2), 3, 9, gang="g")]
    jobs.append(Job("wide", cpus(2), 4, 1, replicas=2))
    assert starts([2, 2], jobs) == {"early": 3, "late": 3, "wide": 12}


def test_room_is_not_kept_for_ever_behind_a_job_that_never_ends():
    jobs = [Job("service", cpus(1)), Job("big", cpus(2), 1, 5), Job("small", cpus(1), 2, 5)]
    assert starts([2], jobs) == {"service": 0, "small": 61}


@pytest.mark.slow
def test_the_kth_log(shared):
    trace = Inputs(swf=shared / "swf/KTH-SP2-1996.swf.gz").read(timed=True)
    (run,) = timed_runs(trace.nodes, trace.jobs, [POLICIES["default"]], Settings())
    assert len(run.starts) == 28_481 and run.history.cpu.max() == 1
    assert run.overall.mean_bounded_slowdown <= 72 and run.overall.wait_seconds["max"] <= 400_000


def test_a_brief_wait_shows_in_the_chart_of_a_long_run(play, tmp_path, monkeypatch):
    pods = [f"p{number},8,1,0,0,,{100 * number},{100 * number + 50}" for number in range(260)]
    run = play(["n,8,8,0,"], [*pods, "brief,8,1,0,0,,49,50"])
    axes = Figure().add_subplot()
    monkeypatch.setattr(drawing, "panels", lambda *_, **__: nullcontext([axes, Figure().add_subplot()]))
    drawing.draw_waiting(tmp_path / "waiting.png", [run], "")
    assert len(run.history.time) > len(axes.lines[0].get_ydata()) and axes.lines[0].get_ydata().max() == 1


def test_the_run_ends_though_pods_wait_or_run_for_ever(play):
    run = play(["n,8,8,1,T4"], ["a,1,1,1,1000,,0,", "b,1,1,1,1000,,5,6", "c,1,1,1,100,A10,7,8"])
    assert list(run.reasons) == ["b", "c"]
    assert run.allocation("gpu") == 1


def test_endings_come_first_at_an_instant_and_then_the_longest_waiting(play):
    pods = ["new,8,1,0,0,,0.3,1", "a,8,1,0,0,,0.1,0.3", "brief,8,1,0,0,,0.2,0.2", "old,7,1,0,0,,0.25,1.25"]
    assert play(["n,8,8,0,"], pods).starts == {"a": 0.1, "brief": 0.3, "old": 0.3, "new": 1.3}


def test_a_fraction_must_fit_on_one_device(play):
    run = play(["n,8,8,2,T4"], [f"{name},1,1,1,600,,0," for name in "abc"])
    assert [each.gpus for each in run.placed] == [(0,), (1,)]
    assert run.history.stranded_gpu.tolist() == [0.4]


def test_gpus_are_stranded_by_a_lack_of_cpu_but_not_by_their_model(play):
    run = play(["n,8,8,2,T4", "m,4,8,2,A10"], ["hog,8,1,0,0,,0,5", "gpu,1,1,1,1000,T4,9,10"])
    assert run.history.stranded_gpu.tolist() == [0.5, 0, 0, 0]


@pytest.mark.parametrize("policy", POLICIES)
def test_placements_are_valid_and_a_pod_that_fits_waits_only_behind_one_that_does_not(play, tmp_path, policy):
    run = play(*random_trace(len(policy), 5, 60, parts_of_several=True), policy)
    ledger = Ledger(tmp_path / "nodes.csv", tmp_path / "pods.csv")
    assert run.overall.waited
    waiting = set()
    for now, share in zip(run.history.time, run.history.gpu, strict=True):
        waiting |= {pod.name for pod in run.jobs if pod.arrival == now}
        for sign, time in ((-1, "end"), (1, "start")):
            for each in run.placed:
                if getattr(each, time) == now:
                    ledger.charge(each.job.name, each.node, each.gpus, sign)
        for name in [each.job.name for each in run.placed if each.start == now]:
            waiting.remove(name)
        fitting = {pod for pod in waiting if any(ledger.fits(pod, node) for node in ledger.nodes)}
        assert not fitting or fitting < waiting
        assert share == pytest.approx(ledger.gpu_allocation())


@pytest.mark.parametrize("policy", ["default", "best-fit", "defrag"])
async def test_the_daemon_places_every_pod_at_the_same_time_and_place(play, tmp_path, policy):
    run = play(*random_trace(7, 5, 60), policy)
    async with paused_cluster(policy=policy) as cluster:
        await cluster.register(node.spec for node in run.nodes)
        now = 0
        for arrival, pods in groupby(sorted(run.jobs, key=lambda pod: pod.arrival), lambda pod: pod.arrival):
            now = await cluster.advance(arrival - now)
            specs = [
                replace(pod_for(pod.request), name=pod.name, command=pod.duration and f"sleep {pod.duration}")
                for pod in pods
            ]
            await submit_pods(cluster.client, specs)
        await cluster.advance(100_000)
        live = {
            pod.id: (pod.bound_at, pod.node, pod.gpus) for pod in await list_pods(cluster.client) if pod.node
        }
    assert live == {f"default/{each.job.name}": (each.start, each.node, each.gpus) for each in run.placed}
