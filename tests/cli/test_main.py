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


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("get node", "there is no command 'get': did you mean `apportion nodes`?"),
        ("version", "there is no command 'version': did you mean `apportion --version`?"),
        ("--json nodes", "options go after the command, as in `apportion nodes --json ...`"),
        ("quota eng cpus:4", "'cpus:4' was not expected. See `apportion quota --help`."),
        ("run ls -Z", "Put `--` before the job's own command, or see `apportion run --help`."),
        ("weight eng two", "See `apportion weight --help`."),
    ],
)
def test_a_mistyped_command_gets_one_line_with_a_suggestion(typed, said):
    done = run(*typed.split())
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert line.startswith("apportion: ") and line.endswith(said)
