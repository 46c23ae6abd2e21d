import csv
import gzip
import json

import pytest

from apportion.allocator.cli.offline.simulate import simulate
from apportion.proto.errors import Refusal
from support.gpu_traces import random_trace, swf_line, write_trace
from support.processes import run

OWN_POLICY = """
from apportion.allocator.placement import Policy
first = Policy("<b>$first$", {})
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dict(zip(("nodes", "pods"), write_trace(tmp_path, *random_trace(0, 8, 40)), strict=True))


def test_json_is_all_that_is_printed_or_written(tmp_path):
    write_trace(tmp_path, ["n,8,8,2,T4"], ["a,1,1,2,1000,,0,10", "b,1,1,1,500,,4,", "c,9,1,0,0,,4,"])
    done = run(
        "simulate",
        "--nodes",
        "nodes.csv",
        "--pods",
        "pods.csv",
        "--policy",
        "BestFit",
        "--json",
        cwd=tmp_path,
    )
    result = json.loads(done.stdout)
    assert result["placements"] == [
        {"pod": "a", "node": "n", "gpus": [0, 1]},
        {"pod": "b", "node": "n", "gpus": [0]},
    ]
    assert (result["policy"], result["gpu_allocation"], result["peak_gpu_allocation"]) == (
        "best-fit",
        0.25,
        1,
    )
    assert (result["start_times"], result["unplaced"]) == ({"a": 0, "b": 10}, ["c"])
    assert result["wait_seconds"]["max"] == 6
    assert (done.stderr, len(list(tmp_path.iterdir()))) == ("", 2)


def test_several_runs_come_with_each_policys_mean(files, capsys):
    simulate(**files, policy=("defrag", "best_fit", "bestfit"), fill=1.3, seed=4, seeds=2, json=True)
    result = json.loads(capsys.readouterr().out)
    runs = {(each["policy"], each["seed"]): each for each in result["runs"]}
    assert list(runs) == [("defrag", 4), ("best-fit", 4), ("defrag", 5), ("best-fit", 5)]
    mean = (runs["defrag", 4]["gpu_allocation"] + runs["defrag", 5]["gpu_allocation"]) / 2
    assert result["gpu_allocation_by_policy"]["defrag"] == pytest.approx(mean)
    simulate(**files, policy=("defrag",), fill=1.3, seed=5, json=True)
    assert json.loads(capsys.readouterr().out) == runs["defrag", 5]


def test_one_report_compares_policies_and_a_users_own(files, tmp_path, capsys):
    (tmp_path / "own.py").write_text(OWN_POLICY)
    simulate(**files, policy=("defrag", "own.py:first"))
    assert "<b>$first$" in capsys.readouterr().out
    page = (tmp_path / "simulation/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3
    assert "&lt;b&gt;$first$" in page and "<b>" not in page
    rows = list(csv.DictReader((tmp_path / "simulation/pods.csv").read_text().splitlines()))
    assert len(rows) == 80
    assert all(float(row["start"]) >= float(row["arrival"]) for row in rows if row["node"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [None, pytest.param(1.3, marks=pytest.mark.slow)])
def test_a_run_that_places_nothing_is_reported_too(tmp_path, fill):
    nodes, pods = write_trace(tmp_path, ["n,0,0,1,T4"], ["a,1,1,1,1000,,0,"])
    simulate(nodes=nodes, pods=pods, fill=fill, output=tmp_path / "out", format="svg")
    assert "<svg" in (tmp_path / "out/stranded.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"policy": ("fgd",)}, "there is no policy 'fgd'; there are default, .*defrag"),
        ({"fill": 0}, "--fill must be a number above 0"),
        ({"fill": float("nan")}, "--fill must be a number above 0"),
        ({"fill": 1, "seeds": 0}, "--seeds must be from 1"),
        ({"seeds": 3}, "--seeds needs --fill"),
        ({"swf": "log.swf"}, "give --nodes with one of"),
        ({"processors": 3}, "--processors needs --swf"),
    ],
)
def test_bad_options_are_refused(files, options, problem):
    with pytest.raises(Refusal, match=problem):
        simulate(**files, **options)


def test_no_input_is_written_over(files, tmp_path):
    before = files["pods"].read_bytes()
    with pytest.raises(Refusal, match=r"pods\.csv is an input"):
        simulate(**files, output=tmp_path)
    assert files["pods"].read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_run_without_gpus_reports_cpu_and_memory_and_leaves_no_earlier_chart(tmp_path, capsys):
    (nodes := tmp_path / "nodes.csv").write_text("name,cpus,memory\nn,8,8Gi\n")
    (pods := tmp_path / "jobs.csv").write_text("name,cpus,memory,submit,duration\na,2,1Gi,0,1h\nb,9,0,0,1h\n")
    (out := tmp_path / "out").mkdir()
    for name in ("stranded.svg", "allocation.png", "mine.png"):
        (out / name).touch()
    simulate(nodes=nodes, pods=pods, policy=("default", "pack"), output=out, format="svg")
    text = capsys.readouterr().out
    assert "CPU mean" in text and "memory peak" in text and "GPU" not in text
    assert "The policies tie" in text and "never fills: at most 25.0% of its CPU" in text and "--fill" in text
    kept = {"report.html", "history.csv", "pods.csv", "allocation.svg", "waiting.svg", "mine.png"}
    assert {path.name for path in out.iterdir()} == kept
    a, b, *_ = csv.DictReader((out / "pods.csv").read_text().splitlines())
    assert (a["requested_cpus"], a["requested_memory_mib"], a["wait"], a["reason"]) == (
        "2.0",
        "1024.0",
        "0.0",
        "",
    )
    assert not b["wait"] and "cpu" in b["reason"]


def test_a_fill_names_the_best_policy_and_the_nodes_left_out(tmp_path, capsys):
    nodes, pods = write_trace(tmp_path, *random_trace(0, 60, 100))
    simulate(nodes=nodes, pods=pods, policy=("random", "defrag"), fill=1.3, output=tmp_path / "out")
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text(encoding="utf-8")):
        assert "The best policy is defrag" in text and "defrag (best)" in text
        assert "12 of 60 nodes: n4, n9" in text


def test_a_job_log_is_played_under_a_quota(tmp_path, capsys):
    jobs = [swf_line(number, 1000, run=50, asked=4, limit=60, user=number // 3) for number in range(1, 4)]
    (log := tmp_path / "log.swf.gz").write_bytes(gzip.compress("\n".join(["; MaxProcs: 12", *jobs]).encode()))
    simulate(swf=log, json=True)
    assert json.loads(capsys.readouterr().out)["start_times"] == {"1": 1000, "2": 1000, "3": 1000}

    (config := tmp_path / "roles.toml").write_text('roles.user-0.limits = "cpus:4"\nroles.typo.weight = 2\n')
    simulate(swf=log, role_by="user", config=config, json=True)
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert result["start_times"] == {"1": 1000, "2": 1050, "3": 1000}
    assert result["mean_bounded_slowdown"] == pytest.approx(4 / 3)
    assert result["mean_cpu_allocation"] == pytest.approx(0.5)
    assert {role: its["use"] for role, its in result["by_role"].items()} == pytest.approx(
        {"user-0": 1 / 3, "user-1": 1 / 6}
    )
    assert result["by_size"]["2-4"]["wait_seconds"]["max"] == 50
    assert "no job is in these roles: typo" in err
