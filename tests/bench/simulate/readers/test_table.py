from random import Random

import pytest

from apportion.allocator.daemon import Settings
from apportion.allocator.placement import POLICIES
from apportion.bench.simulate.readers.table import read_job_table
from apportion.bench.simulate.runs import timed_runs
from apportion.bench.simulate.trace import Job, Request
from apportion.proto.errors import Refusal
from support.gpu_traces import POD_HEADER, random_trace, read_trace, write_trace

MIB = 2**20


def read(*lines, mappings=(), timed=True):
    return read_job_table("\n".join(lines), "pods.csv", mappings, timed=timed)


def test_pods_are_read_with_their_models_and_lengths():
    assert read(POD_HEADER, "a,1,2,1,460,T4 | a10|T4,5,7.5", "b,1,2,,,,6,", "c,1,2,0,1000,,6,6").jobs == [
        Job("a", Request(1, 2 * MIB, 1, 460, ("A10", "T4")), 5, 2.5),
        Job("b", Request(1, 2 * MIB), 6, None),
        Job("c", Request(1, 2 * MIB), 6, 0),
    ]


def test_roles_priorities_limits_and_gangs_come_from_columns():
    jobs, warnings = read(
        "name,cpus,memory,gpus,submit,duration,time_limit,queue,priority,gang,replicas,colour",
        "a,500m,1Gi,0.5,1970-01-01T00:01:00,1h,90m,ML research,-3,g,4,red",
        "b,2,0,2,0,,,,,,,",
    )
    assert jobs == [
        Job("a", Request(500, 2**30, 1, 500), 60, 3600, 5400, "ML-research", -3, "g", 4),
        Job("b", Request(2000, 0, 2, 1000)),
    ]
    assert warnings == ["pods.csv: these columns are not used: colour"]


def test_own_columns_are_mapped_and_a_start_keeps_the_old_wait_out_of_the_length():
    mappings = [
        "name=",
        "cpus=Cores",
        "memory=RAM:Mi",
        "submit=queued:ms",
        "start=began",
        "deletion_time=done",
    ]
    jobs, warnings = read("cores,RAM,queued,began,done", "2,3,1500,10,14", "2,3,1600,,20", mappings=mappings)
    assert jobs == [Job("1", Request(2000, 3 * MIB), 1.5, 4)]
    assert warnings == ["pods.csv: 1 of 2 jobs never ran, and are left out"]


@pytest.mark.parametrize(
    ("mapping", "problem"),
    [("role=team", "line 1: the header lacks team"), ("colour=red", "with a field among name, cpus")],
)
def test_a_mapping_that_finds_nothing_is_refused(mapping, problem):
    with pytest.raises(Refusal, match=problem):
        read(POD_HEADER, "a,1,1,0,0,,0,", mappings=[mapping])


def test_a_spreadsheets_days_get_a_warning_until_they_are_mapped():
    lines = "name,cpus,memory,submit,duration", "a,1,0,45673.5,1"
    assert "submit=submit:d" in read(*lines).warnings[0]
    assert read(*lines, mappings=["submit=submit:d"]) == ([Job("a", Request(1000), 45673.5 * 86_400, 1)], [])


def test_a_list_without_times_serves_only_to_fill():
    lines = "name,cpu_milli,memory_mib,num_gpu,gpu_milli", "a,1,2,8,1000"
    assert read(*lines, timed=False).jobs == [Job("a", Request(1, 2 * MIB, 8, 1000))]
    with pytest.raises(Refusal, match=r"line 1: the header lacks creation_time, deletion_time.*--fill"):
        read(*lines)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("b,lots,1,0,0,,0,", "cpu_milli 'lots' is not a number"),
        ("b,1,-1,0,0,,0,", "memory_mib '-1' is negative"),
        ("b,1,1,1,1500,,0,", "gpu_milli '1500' cannot be more than 1000"),
        ("b,1,1,1,0,,0,", "num_gpu is 1, but gpu_milli is 0"),
        ("b,1,1,,500,,0,", "num_gpu is empty, but gpu_milli is 500"),
        ("b,1,1,0,0,,,", "creation_time is empty"),
        ("b,1,1,0,0,,5,4", "deletion_time '4' is before creation_time '5'"),
        ("a,1,1,0,0,,0,", "the pod 'a' is on line 2 too"),
        ("b,1,1,0,0,,0,,web,g", "gang 'g' is in another role on line 2"),
        ("b,1,1,0,0,,0,,a//b", "invalid role name"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(row, problem):
    with pytest.raises(Refusal, match=f"pods.csv, line 3: {problem}"):
        read(POD_HEADER + ",role,gang", "a,1,1,0,0,,0,,ml,g", row)


def test_a_file_without_rows_is_refused():
    with pytest.raises(Refusal, match="lists no pods"):
        read(POD_HEADER)


def test_a_damaged_trace_is_played_or_refused(tmp_path):
    random, played = Random(0), 0
    scraps = [*',;"|\n\x00.-e é', "", "0", "999999999", "1e15", "nan", "1024"]
    for _ in range(100):
        paths = write_trace(tmp_path, *random_trace(0, node_count=3, pod_count=6))
        text = (path := random.choice(paths)).read_text()
        at = random.randrange(len(text))
        path.write_text(
            text[:at] + random.choice(scraps) + text[at + random.randrange(3) :], encoding="utf-8"
        )
        try:
            trace = read_trace(*paths)
        except Refusal as refusal:
            assert path.name in str(refusal)
        else:
            (run,) = timed_runs(*trace, [POLICIES["defrag"]], Settings())
            assert 0 <= run.allocation("gpu") <= 1
            played += 1
    assert 15 < played < 85
