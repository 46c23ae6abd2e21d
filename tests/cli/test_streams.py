"""A reader that has gone changes no exit code, and causes no traceback."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.processes import APPORTION

TRACE = Path(__file__).parents[1] / "core/traces/drf-1.jsonl"


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def replay(trace, **streams):
    done = subprocess.run(
        [*APPORTION, "replay", trace, "--check"], **{"stderr": subprocess.PIPE} | streams, text=True
    )
    return done.returncode, done.stderr


def test_a_failure_stays_one(tmp_path, closed_pipe):
    ops = [json.loads(line) for line in TRACE.read_text().splitlines()]
    next(op for op in reversed(ops) if op.get("offers"))["offers"] = []
    (differing := tmp_path / "differing.jsonl").write_text("".join(f"{json.dumps(op)}\n" for op in ops))
    code, said = replay(differing, stdout=closed_pipe)
    assert (code, "the offers differ" in said, "Traceback" in said) == (1, True, False)
    assert replay(differing, stdout=closed_pipe, stderr=closed_pipe)[0] == 1


def test_a_success_stays_one_with_standard_output_closed_from_the_start():
    code, said = replay(TRACE, preexec_fn=lambda: os.close(1))
    assert (code, said.endswith("ops match\n")) == (0, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_failure():
    with open("/dev/full", "w") as full:
        assert replay(TRACE, stdout=full) == (1, "apportion: No space left on device\n")
