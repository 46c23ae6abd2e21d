from random import Random

import pytest

from apportion.allocator.placement import POLICIES
from apportion.bench.simulate.runs import timed_runs
from apportion.bench.simulate.trace import Request, TraceNode, TracePod, read_nodes, read_pods
from apportion.proto.errors import Refusal
from support.gpu_traces import random_trace, write_trace


def test_a_spreadsheets_csv_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "saved.csv"
    path.write_bytes(
        b"\xef\xbb\xbfOur nodes;;;;\r\nModel;SN;GPU;cpu_milli;Memory MiB\r\n;;;;\r\n t4 ;n;2;8000;1024,0\r\n"
    )
    assert read_nodes(path) == [TraceNode("n", 8000, 1024, 2, "T4")]


def test_pods_are_read_with_their_models_and_lengths(tmp_path):
    _, path = write_trace(tmp_path, [], ["a,1,2,1,460,T4 | a10|T4,5,7.5", "b,1,2,,,,6,", "c,1,2,0,1000,,6,6"])
    assert read_pods(path, timed=True) == [
        TracePod("a", Request(1, 2, 1, 460, ("A10", "T4")), 5, 2.5),
        TracePod("b", Request(1, 2), 6, None),
        TracePod("c", Request(1, 2), 6, 0),
    ]


def test_a_list_without_times_serves_only_to_fill(tmp_path):
    path = tmp_path / "pods.csv"
    path.write_text("name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1,2,8,1000\n")
    assert read_pods(path, timed=False) == [TracePod("a", Request(1, 2, 8, 1000))]
    with pytest.raises(Refusal, match=r"line 1: the header lacks creation_time, deletion_time.*--fill"):
        read_pods(path, timed=True)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("b,lots,1,0,0,,0,", "cpu_milli 'lots' is not a number"),
        ("b,1,-1,0,0,,0,", "memory_mib '-1' is negative"),
        ("b,1,1,1,1500,,0,", "gpu_milli is 1500, and cannot be more than 1000"),
        ("b,1,1,1,0,,0,", "num_gpu is 1, but gpu_milli is 0"),
        ("b,1,1,,500,,0,", "num_gpu is empty, but gpu_milli is 500"),
        ("b,1,1,0,0,,,", "creation_time is empty"),
        ("b,1,1,0,0,,5,4", "deletion_time 4 is before creation_time 5"),
        ("a,1,1,0,0,,0,", "the pod 'a' is on line 2 too"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(tmp_path, row, problem):
    _, path = write_trace(tmp_path, [], ["a,1,1,0,0,,0,", row])
    with pytest.raises(Refusal, match=f"pods.csv, line 3: {problem}"):
        read_pods(path, timed=True)


def test_a_file_without_rows_is_refused(tmp_path):
    with pytest.raises(Refusal, match="lists no nodes"):
        read_nodes(write_trace(tmp_path, [], [])[0])


def test_a_damaged_trace_is_played_or_refused(tmp_path):
    random, played = Random(0), 0
    scraps = [*',;"|\n\x00.-e é', "", "0", "999999999", "1e15", "nan", "1024"]
    for _ in range(300):
        paths = write_trace(tmp_path, *random_trace(0, node_count=3, pod_count=6))
        text = (path := random.choice(paths)).read_text()
        at = random.randrange(len(text))
        path.write_text(
            text[:at] + random.choice(scraps) + text[at + random.randrange(3) :], encoding="utf-8"
        )
        try:
            trace = read_nodes(paths[0]), read_pods(paths[1], timed=True)
        except Refusal as refusal:
            assert path.name in str(refusal)
        else:
            (run,) = timed_runs(*trace, [POLICIES["defrag"]])
            assert 0 <= run.gpu_allocation <= 1
            played += 1
    assert 50 < played < 250
