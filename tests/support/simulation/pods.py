"""Someone who submits pods, and the judge's checks on where they go."""

from collections import Counter
from itertools import count

from msgspec.structs import replace

from apportion.proto.messages import pods
from apportion.proto.messages.agents import PODS
from apportion.proto.resources import Resources
from support.simulation.players import ROLES, Player

_SHAPES = (
    "cpus:0.5;mem:64",
    "cpus:1;mem:200",
    "cpus:0.2;gpus:0.4",
    "cpus:0.2;gpus:0.7",
    "gpus:1",
    "cpus:2",
    "cpus:4",
    "cpus:50",
)
_STORAGE = pods.Storage(classes=(pods.StorageClass("local", provisions=True, default=True),))
PLACED = ("bound", "running")


class Submitter(Player):
    def __init__(self, name, chance):
        super().__init__(name, chance)
        self.submitted = []
        self._numbers = count()

    def join(self):
        self.say(pods.WatchPods())
        self.say(pods.SubmitPods([], storage=_STORAGE))

    def act(self):
        chance = self.chance
        if self.submitted and chance.random() < 0.35:
            self.say(pods.DeletePods((chance.choice(self.submitted[-8:]).id,)))
            return
        if self.submitted and chance.random() < 0.3:
            batch = [chance.choice(self.submitted[-8:])]  # A name is free again once its pod has ended.
        else:
            gang = chance.choice(("", "", "gang"))
            batch = [self._pod(gang) for _ in range(chance.randint(1, 3))]
            self.submitted += batch
        claims = tuple(pods.Claim(name, 2**20) for pod in batch for name in pod.claims)
        self.say(pods.SubmitPods(batch, chance.choice(ROLES), storage=pods.Storage(claims=claims) or None))

    def _pod(self, gang):
        """The judge reads a pod's host port off its name."""
        chance = self.chance
        port = chance.choice((0, 0, 1, 3))
        name = f"pod-{next(self._numbers)}-port-{port}"
        return pods.Pod(
            name,
            Resources.parse(chance.choice(_SHAPES)),
            priority=chance.randrange(2),
            gang=gang,
            max_runtime=chance.choice((None, None, 5, 60)),
            grace_period=chance.choice((0, 3)),
            host_ports=(pods.HostPort(port),) if port else (),
            claims=(name,) if chance.random() < 0.2 else (),
        )


def as_stored(pod):
    """Nominations, and the reasons for waiting, are worked out anew after a restart."""
    return (
        replace(pod, message="", reason="", nominated=(), expected_start=None)
        if pod.state == "pending"
        else pod
    )


def check_pods(seen, before, preemption):
    earlier, known = {pod.serial: pod for pod in before.pods}, {agent.spec.id for agent in seen.agents}
    for pod in seen.pods:
        assert not pod.nominated or (pod.state == "pending" and known >= set(pod.nominated)), pod
        assert preemption or not pod.evictions, f"{pod} was evicted without preemption"
        if (last := earlier.get(pod.serial)) and last.state in PLACED and pod.state == "pending":
            assert pod.evictions, f"{pod} waits again, but was not evicted"
    placed = [pod for pod in seen.pods if pod.state in PLACED]
    booked = {(task.spec.task_id, task.agent_id) for task in seen.tasks if task.framework_id == PODS}
    assert booked == {(pod.id, pod.node) for pod in placed}, f"the pods {placed} have the tasks {booked}"
    assert Counter(seen.pod_counts) == Counter(pod.state for pod in seen.pods), "pods are miscounted"
    for agent in seen.agents:
        here = [pod for pod in placed if pod.node == agent.spec.id]
        others = [offer.resources for offer in agent.offers]
        others += (t.spec.resources for t in seen.tasks if t.agent_id == agent.spec.id and t.framework_id)
        _check_ports(agent, here, others)
        _check_gpus(agent, here, others)


def _check_ports(agent, here, others):
    ports = [port for pod in here if (port := int(pod.id.rpartition("-")[2]))]
    assert len(ports) == len(set(ports)), f"two pods on {agent.spec.id} have one host port"
    for first, last in (pair for resources in others for pair in resources.ranges()):
        assert not any(first <= port <= last for port in ports), (
            f"a pod's port on {agent.spec.id} is given out"
        )


def _check_gpus(agent, here, others):
    devices = Counter()
    for pod in here:
        devices.update(dict.fromkeys(pod.gpus, min(1000, pod.resources.quantities().get("gpus", 0))))
    assert max(devices.values(), default=0) <= 1000, f"a GPU of {agent.spec.id} is overfull: {devices}"
    whole = [resources.amount("gpus") for resources in others]
    assert all(amount == int(amount) for amount in whole), f"part of a GPU of {agent.spec.id} is offered"
    assert len(devices) + sum(whole) <= agent.total.amount("gpus"), f"a GPU of {agent.spec.id} is given twice"
