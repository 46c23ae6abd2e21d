"""The two benchmarks that need a control plane, at a small size."""

import json
import os

import pytest

from apportion.bench.cases.kube_control_plane import PROGRAMS_VARIABLE
from support.processes import run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get(PROGRAMS_VARIABLE), reason=f"needs {PROGRAMS_VARIABLE}"),
]


@pytest.mark.parametrize(
    ("family", "fields"),
    [
        ("KubeBindings", ["bindings_per_s", "kube_scheduler_bindings_per_s"]),
        ("KubeStart", ["first_binding_s"]),
    ],
)
def test_it_gives_its_figures(family, fields):
    done = run("bench", f"{family}/5Nodes/20Pods", "--json")
    assert done.returncode == 0, done.stderr
    (figures,) = json.loads(done.stdout)
    assert all(figures[field] > 0 for field in fields)
