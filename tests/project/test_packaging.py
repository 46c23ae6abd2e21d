import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("agents", "allocator", "bench", "proto")


def test_the_wheel_holds_every_file_under_one_name_and_runs(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    expected = {
        f"apportion/{path.relative_to(source).as_posix()}" for path in source.rglob("*") if path.is_file()
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(tmp_path / "site")

    # Without `site`, the editable install is out of sight, and the dependencies are not.
    path = os.pathsep.join((str(tmp_path / "site"), sysconfig.get_path("purelib")))
    command = [sys.executable, "-S", "-m", "apportion.allocator.cli", "serve", "--help"]
    done = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": path}, capture_output=True)
    assert b"--wire-port" in done.stdout, done.stderr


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
