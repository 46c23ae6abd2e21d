"""The second pass, when no quota is set: most agents go whole to the first claimant in the order.

This makes the same offers as `Walk`, which gets every agent that is out of the ordinary. It is the
hottest loop of the product, so it repeats `Books.open_offer`, `charge` and `Scale.share` in line.
"""

from bisect import insort
from collections.abc import Iterable
from typing import Any

from apportion.allocator.core.books.agent import Agent
from apportion.allocator.core.books.filters import is_filtered
from apportion.allocator.core.books.nodes import Claimant, Node
from apportion.allocator.core.books.tree import charge, charge_rest
from apportion.allocator.core.cycle.run import Run
from apportion.allocator.core.cycle.walk import Walk
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import Offer
from apportion.proto.resources import Resources


def deal(run: Run, agents: Iterable[Agent]) -> None:
    """The agents are no longer in the open pool. Those that should be are put back."""
    books, walk, now = run.books, Walk(run, first_pass=False), run.seconds
    offer_ids, changed, scale = books.offer_ids, books.changed, books.tree.scale
    total_cpus, total_mem, total_disk = scale.cpus, scale.mem, scale.disk
    # The nodes from the root down to the fork have no rivals, so they are charged once, at the end.
    fork = _first_fork(books.tree.root)
    dealt, dealt_cpus, dealt_mem, dealt_disk = 0, 0.0, 0.0, 0.0
    node: Any

    for agent in agents:
        whole = agent.whole or agent.appraise(books.wholes)
        if whole is None or agent.sole:
            walk.visit(agent)
            continue
        resources, cpus, mem, disk, rest = whole

        node = fork
        while type(node) is not Claimant:
            node = node.ranked[0][3]
        if node.picky or rest is not None or (node.filters and node in agent.filters):
            node = _find_taker(run, walk, agent, resources)
            if node is None:
                continue
            if rest:
                charge_rest(node, rest, 1)

        offer_id = next(offer_ids)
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

        # The claimant, then the same for its roles. Python is a fifth faster where a line meets one class.
        if node is not fork:
            node.count = count = node.count + 1
            node.cpus = held = node.cpus + cpus
            share = held / 1000.0 / total_cpus
            node.mem = held = node.mem + mem
            if (other := held / 1000.0 / total_mem) > share:
                share = other
            node.disk = held = node.disk + disk
            if (other := held / 1000.0 / total_disk) > share:
                share = other
            if node.rest:
                share = scale.share(node)
            parent = node.parent
            ranked = parent.ranked
            ranked.remove(node.rank)
            node.rank = rank = (share / node.weight, count, node.name, node)
            if ranked and rank < ranked[-1]:
                insort(ranked, rank)
            else:
                ranked.append(rank)
            node = parent

        while node is not fork:
            node.count = count = node.count + 1
            node.cpus = held = node.cpus + cpus
            share = held / 1000.0 / total_cpus
            node.mem = held = node.mem + mem
            if (other := held / 1000.0 / total_mem) > share:
                share = other
            node.disk = held = node.disk + disk
            if (other := held / 1000.0 / total_disk) > share:
                share = other
            if node.rest:
                share = scale.share(node)
            parent = node.parent
            ranked = parent.ranked
            ranked.remove(node.rank)
            node.rank = rank = (share / node.weight, count, node.name, node)
            if ranked and rank < ranked[-1]:
                insort(ranked, rank)
            else:
                ranked.append(rank)
            node = parent

    charge(fork, dealt_cpus, dealt_mem, dealt_disk, dealt)
    books.offer_count += dealt


def _first_fork(node: Node) -> Node:
    while len(node.ranked) == 1:
        node = node.ranked[0][3]
    return node


def _find_taker(run: Run, walk: Walk, agent: Agent, free: Resources) -> Claimant | None:
    """Who gets all that is free. With None, the agent has been dealt with in another way."""
    taker = _first_unfiltered(run.books.tree.root, agent, free)
    if taker and (taker.picky or (agent.has_gpus and not taker.takes_gpus)):
        taker, _ = next(walk.takers.of(agent), (None, None))
    if taker is None:
        run.books.pool.parked[agent] = None
    elif taker.name == PODS:
        walk.visit(agent)
        return None
    return taker


def _first_unfiltered(node: Node, agent: Agent, free: Resources) -> Claimant | None:
    declined = agent.filters.get
    covering: object = free  # Filters often share one bundle, which then need not be compared again.
    for rank in node.ranked:
        child: Claimant = rank[3]
        if declined(child) is covering:
            continue
        if child.ranked:
            if found := _first_unfiltered(child, agent, free):
                return found
        elif is_filtered(child, agent, free):
            covering = declined(child)
        else:
            return child
    return None
