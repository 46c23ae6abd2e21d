"""The judge. It sees the master only as an operator would, and does its own sums."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import asdict, replace

from apportion.allocator.master.access import Peer
from apportion.proto.messages import pods, queries
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.frameworks import Offers, Update
from support.simulation.counting import atoms, charges, held
from support.simulation.pods import as_stored, check_pods

_AUDITOR = Peer("auditor")
_STEPS_PER_AUDIT = 7
"""It is the dearest check, and books that are wrong stay wrong."""


class Seen(NamedTuple):
    agents: list
    frameworks: list
    tasks: list
    weights: dict
    quotas: list
    maintenance: object
    summary: object
    pods: list
    pod_counts: dict
    storage: object

    @classmethod
    def of(cls, master):
        asked = (
            queries.GetAgents(),
            queries.GetFrameworks(),
            queries.GetTasks(),
            queries.GetWeights(),
            queries.GetQuotas(),
            queries.GetMaintenance(),
            queries.GetSummary(),
            pods.GetPods(),
            pods.CountPods(),
            pods.GetStorage(),
        )
        return cls(*(master.apply(_AUDITOR, query) for query in asked))

    def durable(self):
        return {
            "agents": {
                agent.spec.id: (agent.spec, agent.total, agent.deactivated, bool(agent.drain))
                for agent in self.agents
            },
            "frameworks": {
                framework.id: (replace(framework.spec, suppressed_roles=()), framework.principal)
                for framework in self.frameworks
                if framework.spec.roles  # The others are known only from their tasks.
            },
            "weights": {role: weight for role, weight in self.weights.items() if weight != 1},
            "quotas": {quota.role: quota for quota in self.quotas},
            "maintenance": {"schedule": self.maintenance.schedule, "down": self.maintenance.down},
            "pods": {pod.serial: as_stored(pod) for pod in self.pods},
            "storage": asdict(self.storage),
        }


class Checker:
    def __init__(self, recovery_seconds, preemption):
        self.seen = None
        self.tally = Counter()
        """What happened, so that a run which exercises nothing is noticed."""
        self._recovery_seconds = recovery_seconds
        self._preemption = preemption
        self._offer_ids = set()
        self._updates = {}
        self.endings = set()
        """Of the runs that really ended by themselves, or that a test ended."""

    def restarted(self, master, promised):
        self.seen = Seen.of(master)
        self._awaited = {agent.spec.id for agent in self.seen.agents}
        self._known = len(self._awaited)
        self._hold_until = self.seen.summary.started_at + self._recovery_seconds
        restored = self.seen.durable()
        for table, records in (promised or {}).items():
            for key in records.keys() | restored[table].keys():
                before, after = records.get(key), restored[table].get(key)
                assert before == after, f"a restart changed {table}[{key}] from {before} to {after}"
        self.tally["restarts"] += 1

    def stepped(self, master, effects, refused, quiet):
        """Audit the books, and return what a restart must now bring back, if no work is half done."""
        self.tally["steps"] += 1
        if self.tally["steps"] % _STEPS_PER_AUDIT == 0:
            master.apply(_AUDITOR, queries.Audit())
        if not quiet:
            self._note_returns(master.apply(_AUDITOR, queries.GetAgents()))
            self.tally["interruptions"] += 1
            return None
        before, self.seen = self.seen, Seen.of(master)
        if refused:
            assert self.seen == before, "a refused command changed something"
            assert not effects.writes and not any(effects.events.values()), "a refused command had effects"
            self.tally["refusals"] += 1
        else:
            self._check_agents(before)
            self._check_frameworks()
            self._check_holding_back()
            self._check_endings(master)
            check_pods(self.seen, before, self._preemption)
            self.tally["nominated pods"] += sum(bool(pod.nominated) for pod in self.seen.pods)
            self.tally["evicted pods"] += sum(pod.evictions for pod in self.seen.pods)
        return self.seen.durable()

    def sent(self, events):
        for event in events:
            self.tally[type(event).__name__] += 1
            if isinstance(event, Offers):
                for offer in event.offers:
                    assert offer.id not in self._offer_ids, f"the id of {offer} was used before"
                    self._offer_ids.add(offer.id)
            elif isinstance(event, Update) and event.uuid:
                assert self._updates.setdefault(event.uuid, event) == event, f"{event} has a used uuid"

    def _check_agents(self, before):
        earlier_offers = {offer.id for agent in before.agents for offer in agent.offers}
        unchanged = before.agents if before.tasks == self.seen.tasks else ()
        for agent in (each for each in self.seen.agents if each not in unchanged):
            name = agent.spec.id
            tasks = [(task.framework_id, task.spec) for task in self.seen.tasks if task.agent_id == name]
            assert agent.tasks == len(tasks), f"{name} miscounts its tasks"
            assert atoms(agent.used) == held(charges(tasks)), f"{name} uses {agent.used} for {tasks}"
            excess = held(charges(tasks) + [offer.resources for offer in agent.offers]) - atoms(agent.total)
            assert not excess, f"{name} has given out more than it has: {excess}"
            physical = atoms(agent.total, physical=True)
            assert physical == atoms(agent.spec.resources, physical=True), f"{name} became {agent.total}"
            if agent.offers:
                assert agent.connected and not agent.deactivated, f"{name} is inactive, but on offer"
            self.tally["offers"] += sum(offer.id not in earlier_offers for offer in agent.offers)

    def _check_frameworks(self):
        offers = [offer for agent in self.seen.agents for offer in agent.offers]
        assert self.seen.summary.gauges["offers"] == len(offers)
        for framework in self.seen.frameworks:
            its_offers = [offer for offer in offers if offer.framework_id == framework.id]
            assert framework.offers == len(its_offers), f"{framework.id} miscounts its offers"
            assert framework.tasks == sum(task.framework_id == framework.id for task in self.seen.tasks)
            for offer in its_offers:
                assert framework.connected and offer.role in framework.spec.roles, f"{offer} is astray"
        known = {framework.id for framework in self.seen.frameworks}
        assert all(offer.framework_id in known for offer in offers), "an offer outlived its framework"

    def _check_endings(self, master):
        for task in master.apply(_AUDITOR, queries.GetTasks(ended=True, limit=5000)):
            if task.state == "finished":
                identity = task.run if task.framework_id == PODS else task.spec.name
                assert identity in self.endings, f"{task} took the ending of another run"
        unreachable = master.apply(_AUDITOR, queries.GetTasks(unreachable=True))
        assert self.seen.summary.tasks.get("unreachable", 0) == len(unreachable)
        self.tally["unreachable tasks"] += len(unreachable)

    def _note_returns(self, agents):
        self._awaited &= {agent.spec.id for agent in agents if not agent.connected}

    def _check_holding_back(self):
        self._note_returns(self.seen.agents)
        if 2 * len(self._awaited) > self._known and self.seen.summary.now < self._hold_until:
            assert not self.seen.summary.gauges["offers"], "offers were made with most agents still away"
            self.tally["steps held back"] += 1
