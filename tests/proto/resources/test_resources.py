import json
from random import Random

import pytest

from apportion.proto import limits
from apportion.proto.errors import Refusal
from apportion.proto.resources import NOTHING, Resources

parse = Resources.parse


def scalar(name, value, **fields):
    return {"name": name, "type": "SCALAR", "scalar": {"value": value}, **fields}


DYNAMIC = [{"type": "DYNAMIC", "role": "eng", "principal": "p", "labels": {"labels": [{"key": "k"}]}}]
VOLUME = scalar("disk", 64, reservations=DYNAMIC, disk={"persistence": {"id": "v"}, "volume": {"mode": "RW"}})
MOUNT = scalar("disk", 100, disk={"source": {"type": "MOUNT", "mount": {"root": "/m"}}})
RICH = [
    scalar("cpus", 2, revocable={}),
    VOLUME,
    MOUNT,
    {"name": "s", "type": "SET", "set": {"item": ["a,b"]}},
]
TEXT = "cpus(eng):4;cpus:24.5;mem:4096;ports:[1-1,31000-32000];slots:{a,b}"


def test_text_is_read_as_people_type_it():
    typed = " slots : { b , a } ; ports:[ 31000 - 32000, 1 ];\nmem:4.096e3;"
    typed += "cpus(*):24;cpus:.5; cpus( eng ):4;gpus:0;"
    assert str(parse(typed)) == TEXT


def test_scalars_are_exact_in_thousandths():
    assert Resources.total([parse("cpus:0.1")] * 10) == parse("cpus:1")
    assert parse("cpus:0.3") - parse("cpus:0.1") - parse("cpus:0.2") == NOTHING
    assert parse("cpus:1.0004") == parse("cpus:1")


def test_bytes_and_thousandths_of_a_mib_mix_exactly():
    left = parse("mem:1") - parse("mem:1B") - parse("mem:0.001")
    assert (str(left), str(left.rounded_down())) == ("mem:1047526.424B", "mem:0.998")
    assert parse("mem:1048576B") == parse("mem:1")
    assert parse("disk(r):2000B").rounded_down() == parse("disk(r):0.001")


def test_different_kinds_do_not_merge_and_nothing_goes_below_zero():
    assert parse("cpus:1") not in parse("cpus(eng):4")
    assert parse("cpus:1;ports:[1-5]") - parse("cpus:2;cpus(eng):1;ports:[4-9]") == parse("ports:[1-3]")
    assert (parse(TEXT).amount("cpus"), parse(TEXT).ranges()) == (28.5, [(1, 1), (31000, 32000)])
    assert parse("cpus:7;mem:10").fits(parse("cpus:2;mem:1")) == 3


@pytest.mark.parametrize("whole", [VOLUME, MOUNT])
def test_volumes_and_mount_disks_are_only_taken_whole(whole):
    assert parse([whole]) in parse(RICH)
    assert parse([whole | {"scalar": {"value": 1}}]) not in parse(RICH)


def test_both_spellings_of_a_reservation_are_read():
    assert parse([scalar("cpus", 1, role="eng")]) == parse("cpus(eng):1")
    old = scalar("cpus", 1, role="eng", reservation={"principal": "p", "labels": {"labels": [{"key": "k"}]}})
    assert parse([old]) == parse([scalar("cpus", 1, reservations=DYNAMIC)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: NOTHING,
        lambda: parse(TEXT),
        lambda: parse(RICH),
        lambda: parse("cpus:999999999999.999;mem:1e12") + parse(RICH[1:2]),
        lambda: parse(RICH) + parse("mem:1000001B;mem:0.001;disk(r):7B"),
        lambda: parse([{"name": "s", "type": "SET", "set": {"item": [f"{i:0500}" for i in range(2200)]}}]),
    ],
)
def test_a_spelling_reads_back_exactly(make):
    resources = make()
    assert parse(json.loads(json.dumps(resources.spelling()))) == resources
    assert hash(parse(resources.spelling())) == hash(resources)


def test_mesos_objects_round_odd_bytes_down():
    assert parse("mem:1000001B").to_objects() == [scalar("mem", 0.953)]


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("cpus", "not NAME:AMOUNT"),
        ("cpus:1,5", "not a number"),
        ("cpus:1_0", "not a number"),
        ("mem:4GB", "not a number"),
        ("cpus:nan", "not a number"),
        ("cpus:inf", "above the limit"),
        ("cpus:1e16", "above the limit"),
        ("cpus:1e12;cpus:1e12", "above the limit"),
        ("mem:" + "9" * 30 + "B", "above the limit"),
        ("mem:0.5B", "whole number of bytes"),
        ("cpus:-1", "negative"),
        ("cpus:0.0004", "rounds to zero"),
        ("cpus:[1-2]", "must be a number"),
        ("ports:[2-1]", "reversed"),
        ("ports:[a-b]", "not FIRST-LAST"),
        ("x:1;x:{a}", "both as"),
        (":1", "is empty"),
        ("cpus(a//b):1", "invalid role name"),
        ("s:{" + "x" * 600 + "}", "longer than the limit"),
        ("x" * (limits.RESOURCE_TEXT_LENGTH + 1), "longer than the limit"),
        (";".join(f"r{i}:1" for i in range(limits.KINDS_OF_RESOURCE + 1)), "more resources"),
        (
            "p:[" + ",".join(str(2 * i) for i in range(limits.ITEMS_PER_RESOURCE + 1)) + "]",
            "passes the limit",
        ),
        ("[" * 100_000, "not valid JSON"),
        ([{"name": "cpus", "type": "SCALAR"}], "without `scalar`"),
        ([{"name": "s", "type": "SET", "set": {"item": [""]}}], "is empty"),
        ([VOLUME, VOLUME], "given twice"),
        ([VOLUME | {"reservations": []}], "needs disk that is reserved"),
        ([scalar("cpus", 1, shared={})], "only persistent volumes"),
        ([scalar("cpus", 1, reservations=[*DYNAMIC, {"role": "ops"}])], "only be refined"),
        (
            [scalar("cpus", 1, reservations=[{"role": "a", "labels": {"labels": [{"key": "k" * 600}]}}])],
            "longer",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_resources_are_refused_with_the_cause(spelling, cause):
    with pytest.raises(Refusal, match=cause):
        parse(spelling)


@pytest.mark.parametrize("sample", [TEXT, "mem:100B;disk(a/b):1e3", json.dumps(RICH)])
def test_damaged_text_is_refused_or_reads_back(sample):
    random, outcomes = Random(0), set()
    pieces = [*'[]{}():;,-.*/"\\ 09eB\x00\né\ud800٣', "", "null", "9" * 400, "nan"]
    for _ in range(2000):
        text = sample
        for _ in range(random.randrange(1, 4)):
            at = random.randrange(len(text))
            text = text[:at] + random.choice(pieces) + text[at + random.randrange(3) :]
        try:
            resources = parse(text)
        except Refusal:
            outcomes.add("refused")
        else:
            assert (
                parse(json.loads(json.dumps(resources.spelling(), ensure_ascii=False).encode())) == resources
            )
            outcomes.add("read")
    assert outcomes == {"refused", "read"}
