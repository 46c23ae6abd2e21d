import re
import subprocess

import httpx
import pytest

from support.processes import APPORTION, run


@pytest.mark.slow
def test_shares_converge_and_no_file_is_left(tmp_path):
    done = run("demo", cwd=tmp_path)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    shares = dict(re.findall(r"^ *(\S+) +\d +([\d.]+)% +[\d.]+%$", done.stdout, re.MULTILINE))
    for role, fair in {"eng": 50, "eng/web": 33.3, "research": 33.3, "research/ml": 25, "ops": 16.7}.items():
        assert abs(float(shares[role]) - fair) < 2, done.stdout


def test_it_serves_its_dashboard_until_it_is_stopped():
    command = [*APPORTION, "demo", "--keep-running"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as demo:
        try:
            address = next(line.split()[1] for line in demo.stdout if line.startswith("Dashboard:"))
            next(line for line in demo.stdout if " s  ops " in line)
            assert "<html" in httpx.get(address, trust_env=False, timeout=60).text
        finally:
            demo.terminate()
        assert "offers made" in demo.stdout.read()
    assert demo.returncode == 0
