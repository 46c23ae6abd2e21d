import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("agents", "allocator", "bench", "proto")
BUILT = ("__pycache__", ".*", "*.so", "compiled-from.txt")


def install(folder, **environment):
    """Build a wheel and unpack it. Returns the names of its files."""
    source = folder / "source"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(*BUILT))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
    command = [sys.executable, "-c", build, folder]
    subprocess.run(command, cwd=source, env=clean_environment(**environment), check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
        return {name for name in wheel.namelist() if ".dist-info/" not in name}


def clean_environment(**more):
    return {name: value for name, value in os.environ.items() if name != "APPORTION_PLAIN"} | more


def apportion(folder, *arguments):
    # Without `site`, the editable install is out of sight, and the dependencies are not.
    path = os.pathsep.join((str(folder / "site"), sysconfig.get_path("purelib")))
    command = [sys.executable, "-S", "-m", "apportion.allocator.cli", *arguments]
    options = {"cwd": folder, "env": clean_environment(PYTHONPATH=path), "capture_output": True, "text": True}
    return subprocess.run(command, check=True, **options)


def test_without_a_compiler_the_wheel_holds_every_file_under_one_name_and_runs(tmp_path):
    names = install(tmp_path, CC="false")
    sources = (path for folder in FOLDERS for path in (tmp_path / "source" / folder).rglob("*"))
    assert names == {
        f"apportion/{path.relative_to(tmp_path / 'source')}" for path in sources if path.is_file()
    }
    assert "plain Python" in apportion(tmp_path, "--version").stdout
    assert "--wire-port" in apportion(tmp_path, "serve", "--help").stdout


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_wheel_runs_compiled_until_a_source_is_edited(tmp_path):
    install(tmp_path)
    assert "compiled" in apportion(tmp_path, "--version").stdout
    apportion(tmp_path, "replay", ROOT / "tests/core/traces/everything-1.jsonl", "--check")
    with (tmp_path / "site/apportion/allocator/core/cycle/judge.py").open("a") as source:
        source.write("raise SystemExit('the edit has run')\n")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        apportion(tmp_path, "replay", "--help")
    assert "judge.py has changed" in failure.value.stderr and "the edit has run" in failure.value.stderr


def test_a_daemon_that_sees_no_pods_never_loads_numpy():
    script = """
import sys, trio
from apportion.allocator.testing import paused_cluster

async def main():
    async with paused_cluster(port=0, wire_port=0) as cluster:
        await cluster.add_agents(2, "cpus:1")
        await cluster.add_framework("f")
        await cluster.advance(1)

trio.run(main)
print("numpy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
