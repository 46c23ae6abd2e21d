import pytest

from apportion.allocator.placement import Placer, Policy, Score
from apportion.proto import Refusal, Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Pod


class Flat(Score):
    def score(self, pod, rows):
        return [7] * len(rows)


def test_a_piece_without_a_name_goes_by_its_class():
    placer = Placer("own", [Policy("own", {Flat: 2})])
    placer.add_node(AgentSpec("a", Resources.parse("cpus:1")))
    assert placer.explain(placer.shape(Pod("p"))).scores[0].scores == {"Flat": 14}


@pytest.mark.parametrize(("scores", "filters"), [([Flat], []), ({"balanced": 1}, []), ({}, [Flat])])
def test_a_policy_of_the_wrong_parts_is_refused_when_it_is_made(scores, filters):
    with pytest.raises(Refusal, match="of policy 'own' must"):
        Policy("own", scores, filters)
