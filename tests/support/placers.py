"""Small clusters for the tests of the placer."""

from apportion.allocator.placement import Placer
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pod_specs import HOSTNAME_LABEL, Pod, PodTerm, Requirement


def resources(amounts):
    return Resources.parse(amounts if isinstance(amounts, str) else f"cpus:{amounts}")


def node(name, amounts, **details):
    """A name such as `a/1` is in rack `a`."""
    labels = {HOSTNAME_LABEL: name} | ({"rack": name.partition("/")[0]} if "/" in name else {})
    return AgentSpec(name, resources(amounts), labels=labels | details.pop("labels", {}), **details)


def placer_of(nodes, policy="default"):
    """Given CPUs or resources by name, or just a list of them."""
    placer = Placer(policy)
    for name, amounts in nodes.items() if isinstance(nodes, dict) else enumerate(nodes):
        placer.add_node(node(name if isinstance(name, str) else f"n{name}", amounts))
    return placer


def shape(placer, amounts="", **details):
    return placer.shape(Pod("pod", resources(amounts), **details))


def app(name):
    return (Requirement("app", "In", (name,)),)


def term(name, topology=HOSTNAME_LABEL, **details):
    return (PodTerm(topology, app(name), **details),)


def carry_out(placer, plan):
    """Commit a plan, checking each step against the filters. Returns the members' nodes."""
    for victim in plan.victims:
        placer.release(victim)
    for each in plan.assignments:
        assert placer.fits(each.shape, each.node)
        placer.bind(each.shape, each.node, each.gpus)
    return [each.node for each in sorted(plan.assignments, key=lambda each: each.member)]
