import pytest

from apportion.allocator.placement import Filter, Placer, Policy, Score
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


def test_the_pods_that_were_bound_before_a_plugin_raised_are_returned():
    class Fragile(Filter):
        def check(self, pod, rows):
            yield "never", [1 // int(self.nodes.cpu_load[row] < 0.5) > 0 for row in rows]

    placer = Placer("own", [Policy("own", {}, [Fragile])])
    placer.add_node(AgentSpec("a", Resources.parse("cpus:4")))
    shape = placer.shape(Pod("p", Resources.parse("cpus:1")))
    assert len(placer.place_many(shape, 4)) == 2
    with pytest.raises(ZeroDivisionError):
        placer.place_many(shape, 2)
