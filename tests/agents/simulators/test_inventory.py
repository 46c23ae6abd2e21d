import pytest

from apportion.agents.simulators.inventory import read_nodes
from apportion.proto import Refusal, Resources

HEADER = "sn,cpu_milli,memory_mib,gpu,model\n"


def test_the_gpu_model_is_an_attribute_and_a_label():
    plain, gpu = read_nodes(HEADER + "a,1500,1024,0,\nb,64000,4096,8,T4\n", "nodes.csv").nodes
    assert (plain.id, plain.resources, plain.labels) == ("a", Resources.parse("cpus:1.5;mem:1024"), {})
    assert gpu.resources == Resources.parse("cpus:64;mem:4096;gpus:8")
    assert gpu.attributes == gpu.labels == {"model": "T4"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,1,0,\na,1,1,0,\n", "line 3: the node 'a' is on line 2 too"),
        ("a,1,9000000000000,0,\n", "line 2: the amount of mem is above the limit"),
        ("a\x1b,1,1,0,\n", "line 2: the name .* contains a control character"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(Refusal, match=message):
        read_nodes(HEADER + rows, "nodes.csv")


def test_own_columns_are_mapped_and_the_rest_named():
    text = "Host,Cores,RAM,rack\na,500m,2,r1\n"
    (node,), warnings = read_nodes(text, "nodes.csv", ["name=host", "cpus=Cores", "memory=RAM:Gi"])
    assert (node.id, node.resources) == ("a", Resources.parse("cpus:0.5;mem:2048"))
    assert warnings == ["nodes.csv: these columns are not used: rack"]


def test_manifests_are_told_by_their_name():
    text = "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 2, pods: 9}}}"
    assert [node.id for node in read_nodes(text, "nodes.YAML.gz").nodes] == ["a"]
