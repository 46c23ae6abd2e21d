import pytest

from apportion.agents.simulators.inventory import read_inventory
from apportion.proto import Refusal, Resources

HEADER = "sn,cpu_milli,memory_mib,gpu,model\n"


def test_the_gpu_model_is_an_attribute_and_a_label():
    plain, gpu = read_inventory(HEADER + "a,1500,1024,0,\nb,64000,4096,8,T4\n", "nodes.csv")
    assert (plain.id, plain.resources, plain.labels) == ("a", Resources.parse("cpus:1.5;mem:1024"), {})
    assert gpu.resources == Resources.parse("cpus:64;mem:4096;gpus:8")
    assert gpu.attributes == gpu.labels == {"model": "T4"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,1,0,\na,1,1,0,\n", "line 3: sn 'a' is on line 2 too"),
        ("a,1,9000000000000,0,\n", "line 2: amount .* of mem is above the limit"),
        ("a\x1b,1,1,0,\n", "line 2: sn .* contains a control character"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(Refusal, match=message):
        read_inventory(HEADER + rows, "nodes.csv")
