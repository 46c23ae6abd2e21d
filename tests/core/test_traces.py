import gzip
import json
from pathlib import Path
from random import Random

import pytest

from apportion.allocator.core import Allocator, Rules
from apportion.allocator.core.replay.steps import replay
from apportion.proto.errors import Refusal
from apportion.proto.messages.agents import PODS
from apportion.proto.messages.offers import AgentInfo, Window
from apportion.proto.resources import NOTHING
from support.core_cluster import parse
from support.random_commands import Commands, holding_of

TRACES = sorted((Path(__file__).parent / "traces").glob("*.jsonl"))
RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.gz"))


def lines_of(path):
    return path.read_text().splitlines(keepends=True)


def check(lines):
    steps = 0
    for step in replay(lines, "trace", pytest.fail):
        assert step.differences() == [], f"line {step.line}"
        steps += 1
    assert steps == len(lines)
    step.player.audit()
    return step.player


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_the_offers_are_those_of_mesos(path):
    check(lines_of(path))


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_recording_of_version_2_still_replays(path):
    check(gzip.decompress(path.read_bytes()).decode().splitlines(keepends=True))


def test_every_shared_trace(shared):
    paths = sorted((shared / "traces").glob("*.jsonl"))
    assert paths
    for path in paths:
        check(lines_of(path))


class Live(Commands):
    """Adds what the model leaves out: pods, maintenance, pauses and a clock that runs late."""

    def __init__(self, seed, allocator):
        super().__init__(seed, allocator)
        self.pods = []
        self.menu |= dict.fromkeys([self.queue, self.end_pod, self.maintain, self.answer, self.late], 2)
        self.menu |= {self.pause: 0.3, allocator.resume: 2, allocator.trigger: 0.5, self.reserve: 0.5}

    def queue(self):
        role, pod = self.pick(self.roles), parse("cpus:0.5;mem:1000001B")
        self.real.set_waiting(role, self.chance(0.9))
        self.real.set_nominated(role, self.pick([{}, pod.plain]))
        agent = self.pick([each for each in self.model.totals if pod in self.real.free_on(each)])
        if agent and (role := self.real.first_queue()):
            self.pods.append((PODS, role, agent, pod))
            self.real.use(*self.pods[-1])
            self.real.withhold(agent, self.pick([NOTHING, parse("ports:[3-3]")]))

    def end_pod(self):
        if self.pods and (pod := self.pods.pop())[2] in self.model.totals:
            self.real.finish(*pod)
            self.real.withhold(pod[2], NOTHING)

    def maintain(self):
        if agent := self.pick(self.model.totals):
            window = self.pick([None, Window(10, 5)])
            self.real.update_agent(agent, info=AgentInfo(agent, agent, {"rack": "a"}, window))

    def answer(self):
        asked = [each for name in self.model.specs for each in self.real.inverse_offers_of(name).values()]
        if asked:
            self.real.answer_inverse(self.pick(asked), self.pick([True, False, None]), self.refuse_seconds())

    def late(self):
        self.real.set_time(self.real.now + self.random.randrange(1, 12) * 250_000_000)

    def pause(self):
        self.real.pause()

    def reserve(self):
        if agent := self.pick(
            [each for each in self.model.totals if parse("mem:1") in self.real.free_on(each)]
        ):
            self.real.convert(agent, parse("mem:1"), parse("mem(ops):1"))
            self.model.totals[agent] = self.real.total_of(agent)


def record(seed, steps, pace=None):
    lines = []
    rules = Rules(
        seed=seed, sorter="random" if seed % 4 == 0 else "drf", allocation_interval=1 + seed % 2 / 2
    )
    real = Allocator(
        rules,
        now=seed * 10**16,
        first_offer_id=seed << 40,
        record=lambda line: lines.append(line.decode()),
        pace=pace,
    )
    live = Live(seed, real)
    for _ in range(steps):
        live.play_one()
        offers = live.settle() if live.chance(0.7) else []
        offers += live.advance(live.pick([0.5, 1, 3])) if live.chance(0.2) else []
        live.model.offers += map(holding_of, offers)
        if name := live.pick(live.model.specs):
            real.why(name)  # Reading is not recorded, so it must change nothing.
        list(real.offers_against_quota(live.roles))
        real.audit()
    return real, live, lines


@pytest.mark.parametrize(("seed", "hurried"), [(seed, seed >= 12) for seed in range(20)])
def test_a_recording_replays_exactly(seed, hurried):
    chance = Random(seed)
    real, live, lines = record(seed, 250, (lambda: [1] * chance.randint(1, 3)) if hurried else None)
    player = check(lines)
    assert any("reach" in json.loads(line) for line in lines) == hurried
    assert any(json.loads(line)["offers"] for line in lines)
    assert player.totals() == real.totals()
    assert player.inverse_answers() == real.inverse_answers()
    for name in live.model.specs:
        assert player.offers_of(name) == real.offers_of(name)


def test_a_torn_last_line_is_reported_and_the_rest_replays():
    lines = lines_of(TRACES[0])[:8]
    for length in range(1, len(lines[-1]) - 1):
        warnings = []
        assert len(list(replay([*lines[:-1], lines[-1][:length]], "t", warnings.append))) == 7
        assert warnings == ["t, line 8: the last line is torn, and was left out"]


def test_a_configure_line_starts_afresh():
    check(lines_of(TRACES[0])[:30] * 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"op":"advance"', "one JSON object on each line"),
        ("[]", "Expected `object`"),
        ('{"op":"dance"}', "Invalid value 'dance'"),
        ('{"op":"advance","second":1}', "unknown field `second`"),
        ('{"op":"advance","seconds":-1}', "seconds must be"),
        ('{"op":"configure","version":4}', "version 4"),
        ('{"op":"add_agent","agent":"b","resources":"cpus:x"}', "not a number"),
        ('{"op":"set_quota","role":"r","limits":"ports:[1-2]"}', "not a plain amount"),
        ('{"op":"launch","framework":"f","role":"*","agent":"a","resources":"cpus:2"}', "not on offer"),
        ('{"op":"decline_offers","framework":"f","ids":[7]}', "offer 7 is not outstanding"),
        ('{"op":"add_agent","agent":"b","resources":' + "[" * 5000, "line 3"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_refused_with_its_number(line, cause):
    start = [
        '{"op":"add_framework","framework":"f","roles":["*"]}',
        '{"op":"add_agent","agent":"a","resources":"cpus:1"}',
    ]
    with pytest.raises(Refusal, match=f"^t, (?=line 3: ).*{cause}"):
        list(replay([each + "\n" for each in (*start, line)], "t", pytest.fail))


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1e300,
    10**30,
    "",
    "*",
    "a/../b",
    "cpus:1e16",
    "\ud800",
    [],
    [[]],
    [""],
    {},
    {"*": []},
]


def damaged(value, random):
    if isinstance(value, dict | list) and value and random.random() < 0.8:
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged(value[key], random)
        return value
    return random.choice(ODD_VALUES)


def fuzz(random, lines):
    lines = list(lines)
    index = random.randrange(len(lines))
    match random.randrange(5):
        case 0:
            del lines[index]
        case 1:
            lines.insert(index, random.choice(lines))
        case 2:
            at = random.randrange(len(lines[index]))
            lines[index] = lines[index][:at] + random.choice('"{}[],:9-\\é\x00') + lines[index][at + 1 :]
        case _:
            lines[index] = json.dumps(damaged(json.loads(lines[index]), random)) + "\n"
    try:
        for step in replay(lines, "t", lambda warning: None):
            step.differences()
    except Refusal as refusal:
        assert str(refusal).startswith("t, line ")
        return False
    step.player.audit()
    return True


def test_damaged_traces_are_played_or_refused():
    random = Random(1)
    samples = [lines_of(TRACES[2])[:70], record(3, 60)[2]]
    assert {fuzz(random, random.choice(samples)) for _ in range(300)} == {True, False}
