"""Seeded random commands, each given to a real allocator and to the slow model."""

from itertools import count
from random import Random

from apportion.proto.durations import to_nanos
from apportion.proto.errors import Refusal
from apportion.proto.messages.frameworks import Constraint, FrameworkSpec
from apportion.proto.messages.offers import AgentInfo
from apportion.proto.messages.operators import Quota
from apportion.proto.resources import Disk, Kind, Reservation, Resources
from support.allocation_model import Holding, Model

parse = Resources.parse
ROLES = ["*", "ops", "eng", "eng/web", "eng/data", "eng/web/canary", "ml/train", "ml/serve"]
CAPABILITIES = ["GPU_RESOURCES", "REVOCABLE_RESOURCES", "SHARED_RESOURCES"]


def holding_of(offer):
    return Holding(offer.framework_id, offer.role, offer.agent.id, offer.resources)


class Commands:
    """Each seed turns on some of the features, so that the paths that need their absence run too."""

    def __init__(self, seed, allocator, everything=False):
        self.random = random = Random(seed)
        self.real, self.model = allocator, Model(allocator.rules.fair_sharing_excluded, allocator.now)
        self.roles = ROLES if everything else random.sample(ROLES, random.choice([1, 3, 5, 8]))
        self.rich, self.demanding = everything or random.random() < 0.5, everything or random.random() < 0.5
        self.most_frameworks = 12 if everything else 6
        self.serials = count()
        self.triggered = set()
        self.menu = {
            self.add_framework: 6 if everything else 3,
            self.update_framework: 2,
            self.remove_framework: 1,
            self.toggle_framework: 1,
            self.suppress: 1,
            self.revive: 2,
            self.add_agent: 3,
            self.update_agent: 1,
            self.remove_agent: 1,
            self.toggle_agent: 1,
            self.set_allow_list: 0.3,
            self.set_weight: 1,
            self.set_quota: 4 if everything else random.choice([0, 3, 5]),
            self.decline: 14,
            self.accept: 6,
            self.finish: 4,
            self.use: 0.5,
        }

    def play_one(self):
        self.random.choices(list(self.menu), list(self.menu.values()))[0]()
        self.model.prune()

    def advance(self, seconds):
        """Only the real allocator. Returns its offers."""
        real, offers = self.real, []
        end = real.now + to_nanos(seconds)
        while (tick := real.next_cycle()) is not None and tick <= end:
            real.set_time(tick)
            offers += self.settle()
        real.set_time(end)
        return offers

    def settle(self):
        cycle = self.real.allocate()
        return [offer for offers in cycle.offers.values() for offer in offers] if cycle else []

    def pick(self, items):
        return self.random.choice(list(items)) if items else None

    def chance(self, odds):
        return self.random.random() < odds

    def spec(self):
        roles = self.random.sample(self.roles, min(len(self.roles), self.pick([1, 1, 2, 3])))
        minimums = [[], [parse("cpus:2")], [parse("cpus:1;mem:512"), parse("disk:100")]]
        racks = [[Constraint("rack", "equals", rack)] for rack in self.random.sample("abc", 2)]
        return FrameworkSpec(
            roles=tuple(roles),
            suppressed_roles=tuple(role for role in roles if self.chance(0.1)),
            capabilities=tuple(each for each in CAPABILITIES if self.chance(0.6)),
            min_allocatable={
                role: self.pick(minimums) for role in roles if self.demanding and self.chance(0.2)
            },
            constraints={role: racks for role in roles if self.demanding and self.chance(0.2)},
        )

    def add_framework(self):
        if len(self.model.specs) < self.most_frameworks:
            name, spec = f"f{self.random.randrange(99)}-{next(self.serials)}", self.spec()
            self.real.add_framework(name, spec)
            self.model.specs[name], self.model.suppressed[name] = spec, set(spec.suppressed_roles)
            self.triggered.add(None)

    def update_framework(self):
        model = self.model
        if name := self.pick(model.specs):
            spec = self.spec()
            self.real.update_framework(name, spec)
            left = set(model.specs[name].roles) - set(spec.roles)
            cleared = left | (model.suppressed[name] - set(spec.suppressed_roles))
            model.drop_filters(lambda holding, _: holding.framework == name and holding.role in cleared)
            model.specs[name], model.suppressed[name] = spec, set(spec.suppressed_roles)

    def remove_framework(self):
        if name := self.pick(self.model.specs):
            self.real.remove_framework(name)
            del self.model.specs[name]
            self.release(lambda holding: holding.framework == name)

    def release(self, gone):
        model = self.model
        model.offers = [holding for holding in model.offers if not gone(holding)]
        model.tasks = [holding for holding in model.tasks if not gone(holding)]
        model.drop_filters(lambda holding, _: gone(holding))

    def toggle_framework(self):
        name = self.pick(sorted(self.model.inactive & self.model.specs.keys())) or self.pick(self.model.specs)
        if name in self.model.inactive:
            self.real.activate_framework(name)
            self.model.inactive.remove(name)
            self.triggered.add(None)
        elif name:
            self.real.deactivate_framework(name)
            self.model.inactive.add(name)
            self.model.drop_filters(lambda holding, _: holding.framework == name)

    def some_roles(self, name):
        roles = self.model.specs[name].roles
        named = self.random.sample(roles, self.pick([0, 1]))
        return named, set(named or roles)

    def suppress(self):
        if name := self.pick(self.model.specs):
            named, meant = self.some_roles(name)
            self.real.suppress(name, named)
            self.model.suppressed[name] |= meant

    def revive(self):
        if name := self.pick(self.model.specs):
            named, meant = self.some_roles(name)
            self.real.revive(name, named)
            self.model.suppressed[name] -= meant
            self.model.drop_filters(lambda holding, _: holding.framework == name and holding.role in meant)
            self.triggered.add(None)

    def total(self):
        total = parse(f"cpus:{self.pick([2, 4, 6.5])};mem:{self.pick([1024, 4096])};disk:1000;ports:[1-9]")
        role = self.pick(ROLES[1:])
        extras = [
            parse("gpus:2"),
            parse("fpgas:3;slots:{a,b}"),
            parse(f"cpus({role}):2;disk({role}):300;ports({role}):[20-29]"),
            Resources.of([(Kind("cpus", revocable=True), 2000)]),
        ]
        return total + Resources.total(extra for extra in extras if self.rich and self.chance(0.25))

    def task(self):
        return parse(f"cpus:{self.pick([0.1, 0.5, 1, 2])};mem:{self.pick([16, 512, 1000])}")

    def add_agent(self):
        model = self.model
        if len(model.totals) >= 6:
            return
        agent, total, rack = (
            f"a{self.random.randrange(99)}-{next(self.serials)}",
            self.total(),
            self.pick("abc"),
        )
        name = self.pick(model.specs)
        used = [(name, self.pick(self.roles), self.task())] if name and self.chance(0.4) else []
        self.real.add_agent(AgentInfo(agent, agent, {"rack": rack}), total, used)
        model.totals[agent], model.racks[agent] = total, rack
        for name, role, resources in used:
            model.tasks.append(Holding(name, role, agent, resources))
            model.count(name, role)
        self.triggered.add(agent)

    def update_agent(self):
        model = self.model
        if agent := self.pick(model.totals):
            before = model.totals[agent]
            total = before - parse("cpus:99") + parse(f"cpus:{self.pick([2, 4, 8])}")
            rack = self.pick("abc")
            self.real.update_agent(agent, total, AgentInfo(agent, agent, {"rack": rack}))
            if rack != model.racks[agent]:
                model.drop_filters(lambda holding, _: holding.agent == agent)
            if (total, rack) != (before, model.racks[agent]):
                self.triggered.add(agent)
            model.totals[agent], model.racks[agent] = total, rack

    def remove_agent(self):
        if agent := self.pick(self.model.totals):
            self.real.remove_agent(agent)
            del self.model.totals[agent]
            self.release(lambda holding: holding.agent == agent)
            self.triggered.discard(agent)

    def toggle_agent(self):
        model = self.model
        if agent := self.pick(sorted(model.deactivated & model.totals.keys())) or self.pick(model.totals):
            (self.real.activate_agent if agent in model.deactivated else self.real.deactivate_agent)(agent)
            model.deactivated ^= {agent}

    def set_allow_list(self):
        self.model.allowed = None if self.model.allowed else list(self.model.totals)[1:] or None
        self.real.set_allow_list(self.model.allowed)

    def set_weight(self):
        role, weight = self.pick([*ROLES, "ml"]), self.pick([0.5, 1, 2, 3])
        self.real.set_weight(role, weight)
        self.model.weights[role] = weight

    def set_quota(self):
        sizes = {"cpus": [0, 1, 2.5, 5, 9], "mem": [0, 20, 1000, 5000], "gpus": [1]}
        guarantees = {name: self.pick(each) for name, each in sizes.items() if self.chance(0.3)}
        limits = {name: self.pick(each) for name, each in sizes.items() if self.chance(0.5)}
        quota = Quota(self.pick([*self.roles, "eng", "ml", "absent"]), guarantees, limits)
        try:
            self.real.set_quotas([quota])
        except Refusal as refusal:
            assert "is above its" in str(refusal)
        else:
            self.model.quotas[quota.role] = quota

    def offers_of_someone(self):
        everyone = [list(self.real.offers_of(name).values()) for name in self.model.specs]
        return self.pick(list(filter(None, everyone))) or []

    def refuse_seconds(self):
        return self.pick([0, 0, 0, 0.1, 1, 2.5, -1, 1e9])

    def decline(self):
        offers = [offer for offer in self.offers_of_someone() if self.chance(0.8)]
        seconds, declined = self.refuse_seconds(), {}
        self.real.decline(offers, seconds)
        for holding in map(holding_of, offers):
            self.model.offers.remove(holding)
            declined.setdefault(holding[:3], []).append(holding.resources)
        for key, parts in declined.items():
            self.model.refuse(Holding(*key, Resources.total(parts)), seconds)

    def conversion(self, role, agent, left):
        """Reserve, refine, unreserve, or create or destroy a volume."""
        scalars = [entry for entry in left.entries() if entry[0].type == "SCALAR" and not entry[0].revocable]
        kind, units = self.pick(sorted(scalars, key=repr)) or (None, 0)
        if kind is None or role == "*":
            return None
        if kind.volume_id:
            held = [h for h in self.model.offers + self.model.tasks if kind in h.resources.others]
            after = None if held else kind._replace(disk=None, shared=False)
        elif kind.role != role:
            after = kind._replace(reservations=(*kind.reservations, Reservation(role, dynamic=True)))
        elif kind.name == "disk":
            after = kind._replace(disk=Disk(volume_id=f"v{next(self.serials)}"), shared=self.chance(0.6))
        else:
            after = (
                kind._replace(reservations=kind.reservations[:-1]) if kind.reservations[-1].dynamic else None
            )
        consumed = Resources.of([(kind, units)])
        return (
            (consumed, Resources.of([(after, units)]))
            if after and consumed in self.model.totals[agent]
            else None
        )

    def accept(self):
        model, candidates = self.model, self.offers_of_someone()
        if not candidates:
            return
        key = holding_of(self.pick(candidates))[:3]
        offers = [offer for offer in candidates if holding_of(offer)[:3] == key]
        for offer in offers:
            model.offers.remove(holding_of(offer))
        left, conversions, launched = Resources.total(offer.resources for offer in offers), [], []
        while self.rich and self.chance(0.5) and (conversion := self.conversion(*key[1:], left)):
            conversions.append(conversion)
            left = left - conversion[0] + conversion[1]
            model.totals[key[2]] = model.totals[key[2]] - conversion[0] + conversion[1]
        for _ in range(self.pick([1, 2])):
            task = self.task()
            task = task if task in left else parse("")
            task += Resources.of(e for e in sorted(left.others.items(), key=repr) if self.chance(0.3))
            if task:
                launched.append(task)
                model.tasks.append(Holding(*key, task))
                left -= task.where(lambda kind: not kind.shared)
        seconds = self.refuse_seconds()
        self.real.accept(offers, conversions, launched, seconds)
        model.refuse(Holding(*key, left), seconds)

    def finish(self):
        if task := self.pick(self.model.tasks):
            self.real.finish(*task)
            self.model.tasks.remove(task)

    def use(self):
        if (name := self.pick(self.model.specs)) and (agent := self.pick(self.model.totals)):
            task = Holding(name, self.pick(self.roles), agent, self.task())
            self.real.use(*task)
            self.model.tasks.append(task)
            self.model.count(name, task.role)
