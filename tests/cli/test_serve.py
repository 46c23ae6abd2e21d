import json
import os
import re
import signal
import socket

import pytest

from apportion.allocator.daemon.config import read_config
from apportion.proto import Refusal
from apportion.proto.messages.operators import Quota
from support.processes import daemon, run

CONFIG = """
manual-clock = true
allocation_interval = 2

[roles."eng/web"]
Weight = 3
guarantees = "cpus:4"
limits = { cpus = 8, gpus = 0 }
"""


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "apportion.toml").write_text(text, encoding="utf-8")
        return tmp_path / "apportion.toml"

    return write


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(stop):
    with daemon() as served:
        served.process.send_signal(stop)
        assert served.finish() == 0
        assert json.loads(served.lines[-1])["event"] == "stopping"


def test_a_port_in_use_is_one_line_and_leaves_no_file(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run("serve", "--wire-port", port, cwd=tmp_path)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert line.startswith(
        f"apportion: cannot listen on 127.0.0.1:{port}: address already in use; --wire-port"
    )
    assert list(tmp_path.iterdir()) == []


def test_the_file_sets_options_and_roles_and_a_flag_beats_it(config):
    with daemon("--config", config(CONFIG), "--allocation-interval", 1) as served:
        clock = json.loads(run("clock", "--master", served.wire, "--json").stdout)
        roles = json.loads(run("roles", "--master", served.wire, "--json").stdout)
    assert (clock["manual"], clock["allocation_interval"]) == (True, 1)
    [web] = [role for role in roles if role["role"] == "eng/web"]
    assert (web["weight"], web["guarantees"], web["limits"]) == (3, {"cpus": 4}, {"cpus": 8, "gpus": 0})


def test_a_file_saved_on_windows_reads_the_same_and_paths_are_its_own(config, tmp_path):
    options = read_config(config("\ufeffstate = 'a.db'\nrecord = 'a.jsonl'" + CONFIG.replace("\n", "\r\n")))
    assert options["quotas"] == [Quota("eng/web", {"cpus": 4}, {"cpus": 8, "gpus": 0})]
    assert (options["state"], options["record"]) == (str(tmp_path / "a.db"), tmp_path / "a.jsonl")


def test_choices_take_any_case_and_plugins_are_found_beside_the_file(config, tmp_path):
    text = "sorter = 'DRF'\npolicy = 'my.py:policy'\npredicates = ['my.py:check', 'package.module:check']"
    assert read_config(config(text)) == {
        "sorter": "drf",
        "policy": f"{tmp_path / 'my.py'}:policy",
        "predicates": [f"{tmp_path / 'my.py'}:check", "package.module:check"],
    }


def test_the_file_has_a_log_level_which_the_flag_beats(config):
    path = config("log-level = 'error'")
    with daemon("--config", path, "--log-level", "info") as served:
        assert served.wire
    assert read_config(path)["log_level"] == "error"


def test_the_help_shows_defaults_as_they_are_typed():
    shown = run("serve", "--help", env=os.environ | {"COLUMNS": "300"}).stdout
    assert "[default: cpus:0.01, mem:32]" in shown
    assert not re.search(r"default: (\]|\(|None|False)", shown)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("offer-timout = 3", "unknown key 'offer-timout' at the top; did you mean 'offer-timeout'"),
        ("[roles.eng]\nwieght = 3", "unknown key 'wieght' in role 'eng'"),
        ("[roles.eng]\nweight = 0", "weight"),
        ("[roles.'a b']\nweight = 1", "invalid role name"),
        ("[roles.eng]\nguarantees = 'cpus:2'\nlimits = 'cpus:1'", "limit"),
        ("[roles.a]\nguarantees = 'cpus:1'\n[roles.'a/b']\nguarantees = 'cpus:2'", "guarantee"),
        ("[roles.eng]\nlimits = 'cpus:1e16'", "limits of role 'eng'"),
        ("allocation-interval = nan", "allocation-interval"),
        ("sorter = 'fifo'", "sorter must be one of drf, random"),
        ("[roles.eng.web]\nweight = 2", "a sub-role's table is"),
        ("[roles.eng]\nlimits = 'cpus:1;cpus:2'", "given twice"),
        ("[roles.eng]\nlimits = 'cpus:1,mem:2'", "put ';' between"),
        ("[roles.eng]\nlimits = 'mem:4GB'", "give MiB"),
        ("state = 'a.db'\nrecord = 'a.db'", "cannot both be"),
        ("seed = 1\nSeed = 2", "given twice"),
        ("seed = ", "line 1|end of document"),
        ("seed = " + "[" * 5000, "nested too deeply"),
    ],
    ids=range(17),
)
def test_a_bad_file_is_refused_with_the_cause(config, text, cause):
    with pytest.raises(Refusal, match=f"apportion.toml: .*({cause})"):
        read_config(config(text))


def test_a_restart_keeps_the_earlier_trace(tmp_path):
    trace = tmp_path / "run.jsonl"
    trace.write_text("the crash\n")
    with daemon("--record", trace):
        assert (tmp_path / "run.jsonl.1").read_text() == "the crash\n"
