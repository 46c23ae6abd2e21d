import csv
import json

import pytest

from apportion.allocator.cli.simulate import simulate
from apportion.proto.errors import Refusal
from support.gpu_traces import random_trace, write_trace
from support.processes import run

OWN_POLICY = """
from apportion.allocator.placement import Policy
first = Policy("<b>$first$", {})
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dict(zip(("nodes", "pods"), write_trace(tmp_path, *random_trace(0, 8, 400)), strict=True))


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
    assert page.count("data:image/png") == 3
    assert "&lt;b&gt;$first$" in page and "<b>" not in page
    rows = list(csv.DictReader((tmp_path / "simulation/pods.csv").read_text().splitlines()))
    assert len(rows) == 800
    assert all(float(row["start"]) >= float(row["arrival"]) for row in rows if row["node"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [None, 1.3])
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
    ],
)
def test_bad_options_are_refused(files, options, problem):
    with pytest.raises(Refusal, match=problem):
        simulate(**files, **options)
