import pytest

from apportion.proto import Resources
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.resources import read_resources, write_resources, write_sums

STATIC = {"type": "STATIC", "role": "eng"}
DYNAMIC = {"type": "DYNAMIC", "role": "eng/web", "principal": "p"}


def cpus(*reservations, **more):
    return {
        "name": "cpus",
        "type": "SCALAR",
        "scalar": {"value": 1.5},
        "reservations": list(reservations),
        **more,
    }


@pytest.mark.parametrize(
    ("stack", "format", "fields"),
    [
        ([], "old", {"role": "*"}),
        ([], "refined", {}),
        ([STATIC], "old", {"role": "eng"}),
        ([DYNAMIC], "old", {"role": "eng/web", "reservation": {"principal": "p"}}),
        ([STATIC], "refined", {"reservations": [STATIC]}),
        ([STATIC], "both", {"role": "eng", "reservations": [STATIC]}),
        ([STATIC, DYNAMIC], "both", {"reservations": [STATIC, DYNAMIC]}),
    ],
)
def test_each_format_is_written_and_read_back(stack, format, fields):
    resources = Resources.parse([cpus(*stack)])
    written = write_resources(resources, format)
    assert written == [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1.5}, **fields}]
    assert read_resources(Fields({"resources": written})) == resources


def test_a_bundle_too_large_to_remember_is_translated_alike():
    ports = Resources.parse(f"ports:[{','.join(map(str, range(0, 1000, 2)))}]")
    assert read_resources(Fields({"resources": write_resources(ports)})) == ports


def test_sums_merge_roles_and_keep_revocable_apart():
    resources = Resources.parse("ports:[1-2];ports(eng):[3-4,9-9];slots:{b,a}")
    resources += Resources.parse([cpus(), cpus(STATIC), cpus(revocable={})])
    assert write_sums(resources) == {
        "cpus": 3,
        "cpus_revocable": 1.5,
        "disk": 0,
        "gpus": 0,
        "mem": 0,
        "ports": "[1-4, 9-9]",
        "slots": "{a, b}",
    }
