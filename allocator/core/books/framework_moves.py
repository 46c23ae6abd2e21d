"""Frameworks and pod queues coming, changing and going."""

from collections.abc import Iterable

from apportion.allocator.core.books.books import Books
from apportion.allocator.core.books.framework import Framework, check_framework
from apportion.allocator.core.books.minimum import Minimum, minimum_of
from apportion.allocator.core.books.nodes import Claimant
from apportion.allocator.core.books.tree import mark
from apportion.proto.errors import Refusal, quote
from apportion.proto.messages.frameworks import FrameworkSpec
from apportion.proto.names import check_id, check_role


def add(books: Books, framework_id: str, spec: FrameworkSpec, active: bool) -> None:
    check_id(framework_id, "framework id")
    if framework_id in books.frameworks:
        raise Refusal(f"framework {quote(framework_id)} already exists", "conflict")
    check_framework(spec)
    framework = books.frameworks[framework_id] = Framework(framework_id, FrameworkSpec(roles=()), active)
    _apply(books, framework, spec)


def update(books: Books, framework: Framework, spec: FrameworkSpec) -> None:
    check_framework(spec)
    _apply(books, framework, spec)


def remove(books: Books, framework: Framework) -> None:
    _apply(books, framework, FrameworkSpec(roles=()))
    for offer in list(framework.offers.values()):
        agent = books.agents[offer.agent.id]
        books.close_offer(framework.claimants[offer.role], agent, offer)
        books.touch(agent)
    for claimant in list(framework.claimants.values()):
        for agent in list(claimant.agents):
            books.stop_using_all(claimant, agent)
            books.touch(agent)
        books.filters.drop_claimant(claimant)
        books.tidy(claimant)
    books.maintenance.drop_framework(framework)
    del books.frameworks[framework.id]


def set_active(books: Books, framework: Framework, active: bool) -> None:
    framework.active = active
    for claimant in framework.claimants.values():
        _review(books, framework, claimant)
        if not active:
            books.filters.drop_claimant(claimant)
    if not active:
        books.maintenance.drop_filters(framework)


def suppress(books: Books, framework: Framework, roles: Iterable[str]) -> None:
    for claimant in _named(framework, roles):
        framework.suppressed.add(claimant.role)
        _review(books, framework, claimant)


def revive(books: Books, framework: Framework, roles: Iterable[str]) -> None:
    for claimant in _named(framework, roles):
        framework.suppressed.discard(claimant.role)
        books.filters.drop_claimant(claimant)
        _review(books, framework, claimant)
    books.maintenance.drop_filters(framework)


def set_queue(books: Books, role: str, waiting: bool) -> None:
    if role not in books.pods.claimants:
        check_role(role)
        if not waiting:
            return
    queue = books.claimant(books.pods, role)
    queue.subscribed = queue.wanting = waiting
    if waiting:
        books.queues[queue] = None
    else:
        books.queues.pop(queue, None)
    mark(queue)
    books.tidy(queue)


def _named(framework: Framework, roles: Iterable[str]) -> list[Claimant]:
    claimants = []
    for role in roles or framework.spec.roles:
        claimant = framework.claimants.get(role)
        if claimant is None or not claimant.subscribed:
            raise Refusal(f"framework {quote(framework.id)} is not in role {quote(role)}")
        claimants.append(claimant)
    return claimants


def _apply(books: Books, framework: Framework, spec: FrameworkSpec) -> None:
    before, was_suppressed = framework.spec.roles, framework.suppressed
    framework.spec, framework.suppressed = spec, set(spec.suppressed_roles)
    # Joining comes before leaving, so that an ancestor of both roles keeps its count.
    for role in sorted(spec.roles):
        claimant = books.claimant(framework, role)
        _configure(books, claimant, spec)
        if role in was_suppressed and role not in framework.suppressed:
            books.filters.drop_claimant(claimant)
        _review(books, framework, claimant)
    for role in sorted(set(before).difference(spec.roles)):
        claimant = framework.claimants[role]
        _count_minimum(books, claimant.minimum, -1)
        claimant.subscribed = False
        books.filters.drop_claimant(claimant)
        _review(books, framework, claimant)
        books.tidy(claimant)


def _configure(books: Books, claimant: Claimant, spec: FrameworkSpec) -> None:
    own = spec.min_allocatable.get(claimant.role)
    minimum = books.minimum if own is None else minimum_of(own)
    _count_minimum(books, minimum, 1)
    if claimant.subscribed:
        _count_minimum(books, claimant.minimum, -1)
    claimant.subscribed, claimant.minimum, claimant.benched = True, minimum, False
    claimant.constraints = spec.constraints.get(claimant.role, ())
    claimant.picky = minimum != books.minimum or bool(claimant.constraints)
    claimant.takes_gpus = "GPU_RESOURCES" in spec.capabilities
    claimant.takes_revocable = "REVOCABLE_RESOURCES" in spec.capabilities
    claimant.takes_shared = "SHARED_RESOURCES" in spec.capabilities
    if claimant.wanting:
        mark(claimant)
        books.pool.reopen_parked()


def _count_minimum(books: Books, minimum: Minimum, step: int) -> None:
    if minimum == books.minimum:
        return
    if minimum not in books.own_minimums:
        books.pool.reopen_scraps()
    books.own_minimums[minimum] += step
    if not books.own_minimums[minimum]:
        del books.own_minimums[minimum]


def _review(books: Books, framework: Framework, claimant: Claimant) -> None:
    wanting = claimant.subscribed and framework.active and claimant.role not in framework.suppressed
    if wanting != claimant.wanting:
        claimant.wanting = wanting
        books.wanting += 1 if wanting else -1
        mark(claimant)
        if wanting:
            books.pool.reopen_parked()
