import json
import os
import re
import subprocess

import pytest
import trio
from cyclopts import App

from apportion.allocator.cli.jobs.why import why
from apportion.allocator.cli.offline.replay import replay
from apportion.allocator.testing import paused_cluster
from apportion.proto import Refusal
from support.processes import APPORTION, run

HOLDING = {"framework": "f", "role": "eng", "agent": "a", "resources": "cpus:2;mem:64"}
OPS = [
    {"op": "add_framework", "framework": "f", "roles": ["eng"], "name": "web", "offers": []},
    {"op": "add_agent", "agent": "a", "resources": "mem:64;cpus:2", "offers": [HOLDING]},
    {"op": "advance", "seconds": 3},
    {"op": "decline", **HOLDING, "refuse_seconds": 600, "offers": []},
    {"op": "add_agent", "agent": "b", "resources": "cpus(ops):1"},
]


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.jsonl"
    path.write_text("".join(json.dumps(op) + "\n" for op in OPS))
    return path


@pytest.fixture
def apportion(capfd):
    app = App()
    app.command(replay)
    app.command(why)

    def call(*arguments):
        app(list(map(str, arguments)), result_action="return_value")
        return capfd.readouterr()

    return call


def test_replay_prints_each_ops_offers(apportion, trace):
    printed = apportion("replay", trace, "--check")
    assert [json.loads(line)["offers"] for line in printed.out.splitlines()] == [[], [HOLDING], [], [], []]
    assert "all 3 ops match" in printed.err


def test_check_shows_the_first_difference_and_fails(apportion, trace):
    trace.write_text(trace.read_text().replace("mem:64;cpus:2", "mem:64;cpus:3"))
    assert "cpus:3" in apportion("replay", trace).out
    result = run("replay", trace, "--check")
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"apportion: {trace}, line 2: the offers differ",
        "  f in role eng on a: expected cpus:2;mem:64, but offered cpus:3;mem:64",
    ]


def write(path, ops):
    path.write_text("".join(json.dumps(op) + "\n" for op in ops))


def test_keep_going_reports_every_difference_and_passes_over_what_they_spoil(apportion, trace, capfd):
    smaller = {**OPS[1], "resources": "mem:64;cpus:1"}
    write(trace, [OPS[0], smaller, OPS[3], {**OPS[4], "resources": "cpus:1", "offers": []}])
    with pytest.raises(SystemExit, match="2 of 3 ops differ"):
        apportion("replay", trace, "--keep-going")
    assert re.findall(r"line \d: \w+", capfd.readouterr().err) == [
        "line 2: the",
        "line 3: skipped",
        "line 4: the",
    ]


def test_check_compares_inverse_offers(apportion, trace, capfd):
    window = {"op": "update_agent", "agent": "a", "unavailability": {"start": 9}}
    write(trace, [*OPS[:2], {**window, "inverse_offers": [{"framework": "f", "agent": "a"}]}])
    assert "all 3 ops match" in apportion("replay", trace, "--check").err
    write(trace, [*OPS[:2], {**window, "inverse_offers": []}])
    with pytest.raises(SystemExit, match="1"):
        apportion("replay", trace, "--check")
    assert "f on a: an unexpected inverse offer" in capfd.readouterr().err


def test_a_check_with_nothing_to_compare_is_no_pass(apportion, trace, capfd):
    write(trace, [OPS[2]])
    with pytest.raises(SystemExit, match="2"):
        apportion("replay", trace, "--check")
    assert "nothing was checked" in capfd.readouterr().err


def test_why_names_a_limit_whatever_else_is_in_the_way(apportion, trace):
    quota = {"op": "set_quota", "role": "eng", "limits": "cpus:10"}
    agent = {"op": "add_agent", "agent": "a", "resources": "cpus:16"}
    holding = {"framework": "f", "role": "eng/ml", "agent": "a"}
    launch = {"op": "launch", **holding, "resources": "cpus:4"}
    decline = {"op": "decline", **holding, "resources": "cpus:2", "refuse_seconds": 60}
    write(trace, [quota, {**OPS[0], "roles": ["eng/ml"]}, agent, launch, launch, decline])
    assert "eng is at its limit: cpus 10 of 10\n" in apportion("why", "f", "--trace", trace, "--line", 3).out
    for name in ("f", "eng/ml", "eng"):
        said = apportion("why", name, "--trace", trace).out
        assert "eng is at its limit: cpus 8 of 10, which leaves less than the 4 wanted" in said


def test_a_file_saved_on_windows_gives_the_same(apportion, trace):
    clean = apportion("replay", trace).out
    trace.write_bytes(b"\xef\xbb\xbf" + trace.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert apportion("replay", trace) == (clean, "")


def test_a_line_torn_inside_a_character_is_reported(apportion, trace):
    trace.write_bytes(trace.read_bytes() + '{"op":"set_weight","role":"é'.encode()[:-1])
    printed = apportion("replay", trace, "--check")
    assert len(printed.out.splitlines()) == 5
    assert "line 6: the last line is torn" in printed.err


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "holds no ops"), (b'{"op":"\xe9"}\n', "line 1.*not UTF-8")]
)
def test_what_is_no_trace_is_refused(apportion, trace, content, cause):
    trace.write_bytes(content)
    with pytest.raises(Refusal, match=cause):
        apportion("replay", trace)


def test_a_missing_file_is_one_line(tmp_path):
    done = run("replay", "nope.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "apportion: nope.jsonl: No such file or directory\n")


def test_a_reader_that_has_gone_is_no_error(trace):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command, buffered = (
            [*APPORTION, "why", "web", "--trace", trace],
            os.environ | {"PYTHONUNBUFFERED": ""},
        )
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=buffered)
    assert (done.returncode, done.stderr) == (0, b"")


def test_why_at_any_line(apportion, trace):
    assert apportion("why", "f", "--trace", trace, "--line", 3).out.splitlines() == [
        "Framework f, in a cluster of 1 agent",
        "",
        "Role eng: number 1 of 1 in the order, last offer 3 s ago",
        "  1 agent   on offer to this very framework, for 3 s",
    ]
    assert apportion("why", "web", "--trace", trace).out.splitlines()[3:] == [
        "  1 agent   declined earlier, and still filtered, for another 10 min",
        "  1 agent   reserved for ops",
    ]
    (role,) = json.loads(apportion("why", "f", "--trace", trace, "--json").out)["roles"]
    assert [(each["cause"], each["until"]) for each in role["obstacles"]] == [
        ("filter", 603),
        ("reserved", None),
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["g"], "line 5: there is no framework, pod or role 'g'"),
        (["f", "--line", 6], "ends at line 5"),
        (["f", "--line", 0], "from 1"),
    ],
)
def test_why_refuses_what_the_trace_lacks(apportion, trace, arguments, cause):
    with pytest.raises(Refusal, match=cause):
        apportion("why", *arguments, "--trace", trace)


async def test_a_live_daemon_and_its_recording_give_the_same_answer(apportion, tmp_path):
    path = tmp_path / "live.jsonl"
    async with paused_cluster(wire_port=0, record=path, seed=7) as cluster:
        await cluster.add_agents(20, "cpus:4;mem:4096")
        frameworks = [await cluster.add_framework(name, roles=[name]) for name in ("web", "batch")]
        for seconds in (0, 2, 60):
            await cluster.advance(1)
            await frameworks[0].decline(refuse_seconds=seconds)
        await cluster.advance(1)
        master = "--master", cluster.daemon.wire
        live = await trio.to_thread.run_sync(apportion, "why", "web", *master)
        with pytest.raises(Refusal, match="no framework, pod or role 'nobody'"):
            await trio.to_thread.run_sync(apportion, "why", "nobody", *master)
        ids, lines = [each.id for each in frameworks], len(path.read_bytes().splitlines())
    assert f"on offer to batch ({ids[1]})" in live.out
    assert "ops match" in apportion("replay", path, "--check").err
    assert apportion("why", "web", "--trace", path, "--line", lines).out == live.out
