"""Running an example of the manual as a reader would."""

import subprocess
import sys


def run_example(code, folder):
    (folder / "example.py").write_text(code, encoding="utf-8")
    runner = ["-m", "pytest", "-q"] if "def test_" in code else []
    done = subprocess.run([sys.executable, *runner, "example.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, code + done.stdout + done.stderr
