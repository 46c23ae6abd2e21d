import pytest

from apportion.agents.kube.occupancy import Occupancy
from apportion.agents.kube.pods import KubePod
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod, PodTerm


def pod(cpus, **more):
    return KubePod("ns/pod", "uid", "", Pod("pod", Resources.parse(f"cpus:{cpus}"), **more))


@pytest.mark.parametrize(
    ("newcomer", "most_pods", "fits"),
    [
        (pod(2), 2, True),
        (pod(3), 2, False),
        (pod(1), 1, False),
        (pod(1, anti_affinity=(PodTerm("zone"),)), 2, False),
    ],
)
def test_another_schedulers_pod_spoils_an_assignment_only_if_it_may_be_in_the_way(newcomer, most_pods, fits):
    occupancy, ours, node = Occupancy(), pod(2), AgentSpec("a", Resources.parse("cpus:4"), max_pods=most_pods)
    occupancy.note_altered("a")
    known = occupancy.changes
    occupancy.move(ours, "", "a")
    occupancy.move(newcomer, "", "a")
    occupancy.note_entered("a")
    assert occupancy.still_fits(ours, node, known) == fits
    occupancy.note_altered("a")
    assert not occupancy.still_fits(ours, node, known)
