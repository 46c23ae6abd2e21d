from apportion.allocator.placement import Placer
from apportion.proto import Resources
from apportion.proto.messages.agents import AgentSpec
from apportion.proto.messages.pods import Claim, NodeTerm, Pod, Requirement, Storage, StorageClass, Volume

ZONE = "topology.kubernetes.io/zone"


def in_zones(*zones):
    return (NodeTerm((Requirement(ZONE, "In", zones),)),)


def placer_with(*parts):
    placer = Placer()
    for zone in "abc":
        placer.add_node(AgentSpec(zone, Resources.parse("cpus:1"), labels={ZONE: zone}))
    placer.add_node(AgentSpec("nowhere", Resources.parse("cpus:1")))
    kinds = (StorageClass, Volume, Claim)
    placer.add_storage(Storage(*(tuple(part for part in parts if type(part) is kind) for kind in kinds)))
    return placer


def fitting(placer, *claims):
    return sorted(placer.ranked(placer.shape(Pod("p", claims=claims))))


def test_a_volume_that_is_made_stays_in_the_zone_of_its_first_pod():
    placer = placer_with(
        StorageClass("s", True, topologies=in_zones("b", "c")), Claim("c", 1, storage_class="s")
    )
    assert fitting(placer, "c") == ["b", "c"]
    placer.release(placer.bind(placer.shape(Pod("p", claims=("c",))), "c"))
    assert fitting(placer, "c") == ["c"]


def test_an_immediate_claim_takes_the_smallest_volume_as_soon_as_there_is_one():
    placer = placer_with(Claim("c", 5))
    assert fitting(placer, "c") == []
    sizes = {"a": 9, "b": 5, "c": 4}
    placer.add_storage(
        Storage(
            volumes=tuple(Volume(zone, size, node_affinity=in_zones(zone)) for zone, size in sizes.items())
        )
    )
    assert fitting(placer, "c") == ["b"]


def test_a_volume_that_names_its_claim_is_that_claims_only_choice():
    kept = Volume("kept", 9, "s", node_affinity=in_zones("a"), claim="default/c")
    free = Volume("free", 1, "s", node_affinity=in_zones("b"))
    placer = placer_with(StorageClass("s", default=True), kept, free, Claim("c", 1), Claim("d", 1))
    assert (fitting(placer, "c"), fitting(placer, "d")) == (["a"], ["b"])


def test_a_default_class_serves_a_claim_that_came_before_it():
    placer = placer_with(Claim("c", 1), Claim("none", 1, storage_class=""), Claim("d", 1, storage_class="x"))
    assert "there is no default one" in placer.explain(placer.shape(Pod("p", claims=("c",)))).message
    placer.add_storage(Storage((StorageClass("s", True, topologies=in_zones("b"), default=True),)))
    assert (fitting(placer, "c"), fitting(placer, "none")) == (["b"], [])
    assert "class x does not exist" in placer.explain(placer.shape(Pod("p", claims=("d",)))).message


def test_zone_labels_on_a_volume_bind_nodes_that_have_a_zone():
    placer = placer_with(Volume("v", 1, labels={ZONE: "a__c"}), Claim("c", 1, volume="v"))
    assert fitting(placer, "c") == ["a", "c", "nowhere"]


def test_read_write_once_pod_admits_one_pod_at_a_time():
    placer = placer_with(Volume("v", 1), Claim("c", 1, access_modes=("ReadWriteOncePod",), volume="v"))
    shape = placer.shape(Pod("p", claims=("c",)))
    binding = placer.place(shape)
    assert placer.place(shape) is None
    placer.release(binding)
    assert placer.place(shape) is not None


def test_a_pod_without_claims_never_touches_storage():
    placer = placer_with()
    placer.volumes = placer.state.volumes = None
    placer.release(placer.place(placer.shape(Pod("p"))))
    assert placer.explain(placer.shape(Pod("p"))).feasible == 4
