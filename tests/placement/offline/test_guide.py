import re
from pathlib import Path

from apportion.proto.kube.workloads.kinds import WORKLOADS
from support.manifests import run_place

ROOT = Path(__file__).parents[3]


def test_the_guides_commands_print_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "capacity")
    guide = (ROOT / "docs" / "capacity.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\$ apportion place (.*)\n([^$`]*)", guide, re.MULTILINE)
    assert len(examples) > 5
    for arguments, shown in examples:
        assert shown.replace("...\n", "") in run_place(*arguments.split()).out


def test_the_reference_names_every_kind_of_workload():
    reference = (ROOT / "docs" / "reference" / "manifests.md").read_text(encoding="utf-8")
    assert [kind for kind in WORKLOADS if kind.partition(".")[0] not in reference] == []
