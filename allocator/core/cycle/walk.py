"""A pass in its general form: at each agent, every claimant in order is considered for what is left."""

from collections.abc import Iterable

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.minimum import meets, within_reach
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.tree import mark
from apportion.allocator.core.cycle.judge import No, judge_quota
from apportion.allocator.core.cycle.run import Run
from apportion.allocator.core.cycle.takers import Takers
from apportion.allocator.core.quota.ledger import Ledger, plain_amounts
from apportion.proto.messages.agents import PODS
from apportion.proto.names import lineage
from apportion.proto.resources import NOTHING, Resources


class Walk:
    """The first pass serves guarantees, and the second everyone."""

    def __init__(self, run: Run, *, first_pass: bool) -> None:
        self._run = run
        self._books = run.books
        self._first_pass = first_pass
        self.takers = Takers(run, f"lottery/{first_pass}")
        self._resting: list[Claimant] = []
        """Benched until this pass ends. Within a pass, what quota allows only shrinks."""
        self._may_park = True

    def visit_all(self, agents: Iterable[Agent]) -> None:
        contenders = self._books.tree.root.ranked
        for agent in agents:
            if not contenders:
                break
            self.visit(agent)
        for claimant in self._resting:
            claimant.benched = False
            mark(claimant)
        self._books.tree.rerank()

    def visit(self, agent: Agent) -> None:
        books = self._books
        self._may_park = True
        turn = 0
        while agent.eligible:
            queue = self._offer_round(agent, turn)
            if queue:
                self._run.serve(queue)
            # Reranking only now means that each claimant is considered once, in the order it began in.
            books.tree.rerank()
            if not queue:
                break
            turn += 1
        if not self._first_pass:
            self._file(agent)

    def _offer_round(self, agent: Agent, turn: int) -> Claimant | None:
        """Stops on reaching a queue of pods, which is returned. It has its turn before the agent goes on."""
        run, ledger = self._run, self._books.ledger
        if not self._is_worth_walking(run.free_on(agent)):
            return None
        for claimant, usable in self.takers.of(agent, turn):
            if claimant.name == PODS:
                if run.place and self._admits_queue(claimant):
                    return claimant
            elif self._offer(claimant, agent, usable, ledger) and not self._is_worth_walking(
                run.free_on(agent)
            ):
                break
        return None

    def _offer(self, claimant: Claimant, agent: Agent, usable: Resources, ledger: Ledger | None) -> bool:
        if ledger is None:
            self._run.grant(claimant, agent, usable)
            return True
        self._may_park = False
        offer = judge_quota(claimant, agent, usable, ledger, self._first_pass)
        if isinstance(offer, No):
            self._bench_if_hopeless(claimant, ledger, offer)
            return False
        self._run.grant(claimant, agent, offer)
        self._bench_if_at_limit(claimant, ledger)
        return True

    def _is_worth_walking(self, free: Resources) -> bool:
        ledger = self._books.ledger
        if free is NOTHING:
            return False
        if self._first_pass and ledger and not any(map(ledger.root.beneath.get, plain_amounts(free))):
            return False
        return self._meets_any_minimum(free)

    def _meets_any_minimum(self, free: Resources) -> bool:
        books = self._books
        return meets(free, books.minimum) or any(meets(free, own) for own in books.own_minimums)

    def _file(self, agent: Agent) -> None:
        """Keep the agent open only if a later cycle could offer it without anything happening to it."""
        pool, free = self._books.pool, agent.free()
        pool.open.pop(agent, None)
        if not (agent.eligible and free):
            return
        if not self._meets_any_minimum(free):
            pool.scraps[agent] = None
        elif self._may_park and not self._resting and agent not in self._run.shared_out:
            pool.parked[agent] = None
        else:
            pool.open[agent] = None

    def _admits_queue(self, queue: Claimant) -> bool:
        ledger = self._books.ledger
        if self._first_pass and ledger and not ledger.account_of(queue.role).room()[0]:
            self._rest(queue)
            return False
        return True

    def _bench_if_hopeless(self, claimant: Claimant, ledger: Ledger, refusal: No) -> None:
        if self._bench_if_at_limit(claimant, ledger):
            return
        if refusal is No.NOT_OWED or (
            refusal is No.CUT_TOO_LITTLE
            and not within_reach(claimant.minimum, ledger.allowance(claimant.role))
            and self._has_only_plain(claimant)
        ):
            self._rest(claimant)

    def _bench_if_at_limit(self, claimant: Claimant, ledger: Ledger) -> bool:
        """Until consumption falls, so that thousands of roles at their limits cost a cycle nothing."""
        account = ledger.account_of(claimant.role)
        while account.parent:
            if account.limits:
                consumed = account.consumed
                left = {name: limit - consumed.get(name, 0) for name, limit in account.limits.items()}
                if not within_reach(claimant.minimum, left) and self._has_only_plain(claimant):
                    claimant.benched = True
                    account.benched[claimant] = None
                    mark(claimant)
                    return True
            account = account.parent
        return False

    def _has_only_plain(self, claimant: Claimant) -> bool:
        """Whether no agent has scalars for it that quota leaves uncut."""
        books = self._books
        if claimant.takes_revocable and books.revocable:
            return False
        return not (books.reserved and any(role in books.reserved for role in lineage(claimant.role)))

    def _rest(self, claimant: Claimant) -> None:
        claimant.benched = True
        self._resting.append(claimant)
        mark(claimant)
