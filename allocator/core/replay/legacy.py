"""How traces of versions 1 and 2 were decided, where that differs from today. Only replay comes here."""

from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.roles.claimant import Claimant
from apportion.allocator.core.roles.tree import OWN, Holder, Role, RoleTree
from apportion.allocator.core.sorter.sorter import Occasion, Seat, Sorter
from apportion.allocator.core.trace.ops import Placement


class SeededLottery(Sorter):
    """The random sorter that seeded Python's generator anew for each walk."""

    def __init__(self, tree: RoleTree) -> None:
        super().__init__(tree)
        self.takes_shortcuts = False
        self._salt, self._random = "", Random()
        self._drawn: dict[Seat, list[Seat]] = {}

    def start(self, salt: str) -> None:
        self.refresh()
        self._salt = salt

    def first(self, occasion: Occasion | None, turn: int) -> Holder | None:
        self._random.seed(f"{self._salt}/{turn}" + (f"/{occasion.id}" if occasion else ""))
        self._drawn.clear()
        return super().first(occasion, turn)

    def _choose(self, parent: Seat, passed: int) -> Seat:
        seats, random = parent.children, self._random
        if isinstance(parent.holder, Role) and parent.holder.children.keys() == {OWN}:
            return seats[0]
        if passed == 0:
            self._drawn[parent] = random.choices(seats, [seat.holder.weight for seat in seats])
        elif passed == 1:
            others = [seat for seat in seats if seat is not self._drawn[parent][0]]
            self._drawn[parent] += sorted(others, key=lambda seat: random.expovariate(seat.holder.weight))
        return self._drawn[parent][passed]


class QueuesInCycle:
    """Queues of pods stood in the same order as frameworks, and a cycle asked the placer when it met one."""

    def __init__(self, books: Books) -> None:
        self.waiting: dict[str, Claimant] = {}
        self.answers: Iterator[Sequence[Placement] | None] = iter(())
        """The placer's, in the cycle that is being replayed."""
        self._books = books

    def set_queue(self, role: str, waiting: bool) -> None:
        books = self._books
        queue = books.frameworks.claimant(books.frameworks.pods, role)
        books.contenders.sorter.takes_shortcuts = False
        books.contenders.sorter.discard(queue)
        queue.subscribed = queue.wanting = waiting
        self.waiting.pop(role, None)
        if waiting:
            self.waiting[role] = queue
            books.contenders.sorter.add(queue)
        books.frameworks.tidy(queue)

    def serve(self, queue: Claimant) -> None:
        """Place the queue's next pod or gang. If there is none, the queue stops waiting."""
        books, placements = self._books, next(self.answers, None)
        for agent_id, resources, withheld in placements or ():
            books.holdings.start_using(queue, books.agents.get(agent_id), resources, 1)
            books.withhold(books.agents.get(agent_id), withheld)
        if not placements:
            self.set_queue(queue.role, False)

    def serve_the_rest(self, now: int, past_frameworks: bool) -> None:
        """Frameworks could be passed over only once they had had their chance at every agent."""
        sorter = self._books.contenders.sorter
        sorter.start(f"{self._books.rules.seed}/{now}/pods")
        for turn in count():
            first = sorter.first(None, turn) if self.waiting else None
            while past_frameworks and isinstance(first, Claimant) and not first.is_queue:
                first = sorter.next()
            if not (isinstance(first, Claimant) and first.is_queue):
                return
            self.serve(first)
