import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
from apportion.allocator.daemon.logs import configure_logging, dropped_lines, log
configure_logging()
for number in range(5000):
    log("info", "line", number=number)
print(dropped_lines(), flush=True)
sys.stdin.read()
log("info", "last")
"""


def start(stderr):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
    )


@pytest.mark.parametrize("fault", ["the reader has gone", "the disk is full"])
def test_lines_that_cannot_be_written_are_counted(fault):
    reader, writer = os.pipe()
    os.close(reader)
    if fault == "the disk is full":
        if not os.path.exists("/dev/full"):
            pytest.skip("needs /dev/full")
        os.close(writer)
        writer = os.open("/dev/full", os.O_WRONLY)
    with start(writer) as process:
        os.close(writer)
        assert (process.communicate()[0], process.returncode) == (b"5000\n", 0)


def test_a_reader_that_stalls_holds_nothing_up_and_later_learns_what_it_missed():
    with start(subprocess.PIPE) as process:
        dropped = int(process.stdout.readline())
        kept = [json.loads(process.stderr.readline()) for _ in range(5000 - dropped)]
        process.stdin.close()
        last, notice = map(json.loads, process.stderr)
    assert kept and last["event"] == "last"
    assert (notice["event"], notice["count"]) == ("log lines dropped", dropped)
