"""The order in which a pass visits agents.

It depends only on the salt and the agents' ids. So skipping an idle cycle, or an agent that nobody would
take, changes nothing for the others.
"""

from array import array
from hashlib import blake2b

from apportion.allocator.core.books.agent import Agent
from apportion.proto.build import BUILD


def shuffled(agents: list[Agent], salt: str) -> list[Agent]:
    # Winding the agents' random lots round a circle thousands of times gives an unrelated order each time.
    turns = 1024 + int.from_bytes(blake2b(salt.encode(), digest_size=6).digest()) / 2**36
    if BUILD != "compiled":  # The same order. Only compiled does the sort below beat Python's.
        return _sorted_by_python(agents, turns)
    count = len(agents)
    angles = array("d", bytes(8 * count))
    for index in range(count):
        agent = agents[index]
        wound = agent.lot * turns
        whole_turns = int(wound)
        angles[index] = wound - whole_turns
    order = _sorted_indices(angles, count)
    return [agents[order[index]] for index in range(count)]


def _sorted_by_python(agents: list[Agent], turns: float) -> list[Agent]:
    return sorted(agents, key=lambda agent: agent.lot * turns % 1.0)


def _sorted_indices(fractions: "array[float]", count: int) -> "array[int]":
    """A bucket sort, which takes linear time because the fractions are spread evenly over [0, 1)."""
    starts, order = array("q", bytes(8 * (count + 2))), array("q", bytes(8 * count))
    for index in range(count):
        bucket = int(fractions[index] * count)
        starts[bucket + 1] += 1
    for bucket in range(count):
        starts[bucket + 1] += starts[bucket]
    ends = array("q", bytes(8 * (count + 1)))
    for index in range(count):
        bucket = int(fractions[index] * count)
        place = starts[bucket] + ends[bucket]
        ends[bucket] += 1
        while place > starts[bucket] and fractions[order[place - 1]] > fractions[index]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = index
    return order
