import pytest

from apportion.bench.simulate.readers.swf import read_machine, read_swf
from apportion.bench.simulate.trace import Job, Request
from apportion.proto.errors import Refusal
from support.gpu_traces import swf_line as line


def test_what_was_asked_for_comes_before_what_was_given():
    lines = [
        "; a comment",
        line(1, 5, run=100, given=4, asked=2, limit=60, user=7),
        line(2, 6, run=100, given=4),
        line(2, 6, run=40, given=4, status=2),
        line(3, 7, run=0, given=4),
        line(4, 8, run=9),
    ]
    jobs, warnings = read_swf("\r\n".join(lines), "log.swf", "User")
    assert jobs == [Job("1", Request(2000), 5, 100, 60, "user-7"), Job("2", Request(4000), 6, 100, 100)]
    assert [job.runtime for job in jobs] == [60, 100]
    assert warnings == ["log.swf: 2 of 4 jobs never ran, and are left out"]


def test_the_size_is_the_options_or_the_headers():
    header = "; MaxNodes: 4\n; MaxProcs: 16\n"
    sizes = (header, None), (header, 3), (header.replace("16", "-1"), None)
    assert [read_machine(text, "log.swf", size).cpu_milli for text, size in sizes] == [16_000, 3000, 4000]
    with pytest.raises(Refusal, match="give --processors"):
        read_machine("", "log.swf", None)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("2 0 0 5", "a job has 18 numbers"),
        (line(2, "soon"), "field 2, 'soon', is not a number"),
        (line(1, 0), "job 1 is on line 1 too"),
    ],
)
def test_a_bad_line_is_named(text, problem):
    with pytest.raises(Refusal, match=f"log.swf, line 2: {problem}"):
        read_swf(f"{line(1, 0)}\n{text}", "log.swf")
