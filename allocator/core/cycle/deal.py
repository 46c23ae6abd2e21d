"""The second pass, when no quota is set: most agents go whole to the first claimant in the order.

This makes the same offers as `Walk`, which gets every agent that is out of the ordinary. It is the
hottest loop of the product, so it repeats `Books.open_offer`, `charge` and `Scale.share` in line.
"""

from bisect import insort
from collections.abc import Iterable
from typing import Any

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.nodes import Claimant, Node
from apportion.allocator.core.books.tree import charge
from apportion.allocator.core.cycle.judge import judge
from apportion.allocator.core.cycle.run import Run
from apportion.allocator.core.cycle.walk import Walk
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources


def deal(run: Run, agents: Iterable[Agent]) -> None:
    """The agents are no longer in the open pool. Those that should be are put back."""
    books, walk, now = run.books, Walk(run, first_pass=False), run.seconds
    minimum, changed, scale = books.minimum, books.changed, books.tree.scale
    total_cpus, total_mem, total_disk = scale.cpus, scale.mem, scale.disk
    # The nodes from the root down to the fork have no rivals, so they are charged once, at the end.
    fork = _first_fork(books.tree.root)
    dealt, dealt_cpus, dealt_mem, dealt_disk = 0, 0.0, 0.0, 0.0
    node: Any

    for agent in agents:
        whole = agent.whole or agent.appraise(minimum)
        if whole is None or agent.sole:
            walk.visit(agent)
            continue
        resources, cpus, mem, disk = whole

        node = fork
        while node.ranked:
            node = node.ranked[0][3]
        if node.picky or node in agent.filters:
            node = _first_taker(books.tree.root, agent, resources)
            if node is None:
                books.pool.parked[agent] = None
                continue
            if node.name == PODS:
                walk.visit(agent)
                continue

        offer_id = books.next_offer_id
        books.next_offer_id = offer_id + 1
        offer = Offer(offer_id, node.name, node.role, agent.info, resources, now)
        agent.sole = node.framework_offers[offer_id] = offer
        node.offer_count += 1
        if not node.batch:
            run.served.append(node)
        node.batch.append(offer)
        if changed is not None:
            changed.add(agent.info.id)
        dealt += 1
        dealt_cpus += cpus
        dealt_mem += mem
        dealt_disk += disk

        while node is not fork:
            node.count += 1
            node.cpus += cpus
            node.mem += mem
            node.disk += disk
            share = node.cpus / 1000.0 / total_cpus
            other = node.mem / 1000.0 / total_mem
            if other > share:
                share = other
            other = node.disk / 1000.0 / total_disk
            if other > share:
                share = other
            if node.rest:
                share = scale.share(node)
            ranked = node.parent.ranked
            ranked.remove(node.rank)
            node.rank = rank = (share / node.weight, node.count, node.name, node)
            if ranked and rank < ranked[-1]:
                insort(ranked, rank)
            else:
                ranked.append(rank)
            node = node.parent

    charge(fork, dealt_cpus, dealt_mem, dealt_disk, dealt)
    books.offer_count += dealt


def _first_fork(node: Node) -> Node:
    while len(node.ranked) == 1:
        node = node.ranked[0][3]
    return node


def _first_taker(node: Node, agent: Agent, free: Resources) -> Claimant | None:
    """The first who would take all that is free, unless a queue of pods comes before."""
    declined = agent.filters.get
    covering: object = free  # Filters often share one bundle, which then need not be compared again.
    for rank in node.ranked:
        child: Claimant = rank[3]
        if declined(child) is covering:
            continue
        if child.ranked:
            if taker := _first_taker(child, agent, free):
                return taker
        elif child.name == PODS or judge(child, agent, free) is free:
            return child
        elif not child.picky:
            covering = declined(child)
    return None
