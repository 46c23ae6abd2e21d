import re

import pytest

from apportion.allocator.cli.main import build_app
from apportion.proto.build import BUILD
from support.processes import run


def printed(capsys, *words):
    build_app(words[:1])(words, result_action="return_value")
    return capsys.readouterr().out


def test_the_version_names_the_build(capsys):
    assert printed(capsys, "--version").strip().endswith(f"({BUILD})")


@pytest.mark.slow
def test_every_command_has_help(capsys):
    names = re.findall(r"^\S ([a-z]+)  ", printed(capsys, "--help"), re.MULTILINE)
    assert {"init", "worker", "run", "logs", "nodes", "drain"} <= set(names)
    for name in names:
        assert f"Usage: apportion {name}" in printed(capsys, name, "--help")


def test_a_mistyped_command_gets_a_suggestion():
    done = run("get", "node")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "apportion: there is no command 'get': did you mean `apportion nodes`?\n"
