import copy
import json
import random

import pytest

from apportion.proto import Refusal, Resources, limits
from apportion.proto.codec import read_command, to_plain
from apportion.proto.mesos import protobuf
from apportion.proto.mesos.encodings import record
from apportion.proto.mesos.fields import Fields
from apportion.proto.mesos.json_text import decode, encode_ascii
from apportion.proto.mesos.operator_calls import read_operator_command
from apportion.proto.mesos.scheduler_calls import read_scheduler_call
from apportion.proto.messages.frameworks import Constraint
from support.mesos import to_protobuf
from support.mesos_calls import CALLS, RESOURCES, SCHEDULER_BODIES, damaged, mutated, value


def read(call, text=None):
    return translate(call, decode(json.dumps(call).encode() if text is None else text))


def type_of(call):
    return "SchedulerCall" if call["type"] in SCHEDULER_BODIES else "OperatorCall"


def translate(call, document):
    if call["type"] in SCHEDULER_BODIES or call["type"] == "DECLINE":
        return read_scheduler_call(document).command
    return read_operator_command(Fields(document))


def loosened(part):
    """With numbers as strings, lone values for lists of one, and nulls among the fields."""
    if isinstance(part, list):
        return loosened(part[0]) if len(part) == 1 else [None, *map(loosened, part)]
    if isinstance(part, dict):
        return {"role": None, "executor": None, "shared": None} | {k: loosened(v) for k, v in part.items()}
    return json.dumps(part) if isinstance(part, int | float) else part


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call["type"])
def test_a_loosely_spelt_call_means_the_same(call):
    assert read(loosened(call) | {"unheard_of": [1]}) == read(call)


def test_a_framework_keeps_its_filters_and_constraints():
    spec = read(CALLS[0]).framework
    assert spec.min_allocatable == {"roles": [Resources.parse("cpus:2")]}
    assert spec.constraints == {"roles": [[Constraint("@hostname", "matches", "a.*")]]}
    assert (spec.suppressed_roles, spec.failover_timeout) == (("roles",), limits.SECONDS)


def test_a_command_without_a_shell_becomes_one_line():
    [task] = read(CALLS[2]).operations[0].tasks
    assert (task.command, task.resources, task.labels) == (
        "/bin/sleep 1",
        Resources.parse(RESOURCES),
        {"k": "v"},
    )


def test_a_broken_executor_is_a_defect_of_every_task_in_its_group():
    call = copy.deepcopy(CALLS[2])
    call["accept"]["operations"][1]["launch_group"]["executor"]["resources"] = [{"name": "cpus"}]
    [task] = read(call).operations[1].tasks
    assert task.defect.startswith("accept.operations[1].launch_group.executor.resources: ")


@pytest.mark.parametrize(("given", "meant"), [(None, 5), (-1, 5), (0, 0), ("Infinity", 365 * 86_400)])
def test_refuse_seconds(given, meant):
    decline = {"filters": {"refuse_seconds": given}}
    assert read({"type": "DECLINE", "framework_id": value("f"), "decline": decline}).refuse_seconds == meant


def test_an_offer_id_has_one_spelling():
    ids = [value(text) for text in ("7", "07", "+7", " 7", "7\n", "\u0667", "", "7" * 5000)]
    call = {"type": "DECLINE", "framework_id": value("f"), "decline": {"offer_ids": ids}}
    assert read(call).offer_ids == [7] + [0] * 7


def test_the_limits_of_a_document():
    assert decode(b"[" * limits.NESTING + b'"[[[["' + b"]" * limits.NESTING)
    for text in (
        b"[" * (limits.NESTING + 1) + b"]" * (limits.NESTING + 1),
        b'{"a":' * 100_000,
        b"[" + b"0," * limits.LIST_ITEMS + b"0]",
        b"[" + b"[]," * 5_000_000 + b"0]",
    ):
        with pytest.raises(Refusal, match="limit of"):
            decode(text)


def test_a_record_is_one_line_of_ascii_after_its_length():
    assert record(encode_ascii({"a": "é\n\u2028😀"})) == b'34\n{"a":"\\u00e9\\n\\u2028\\ud83d\\ude00"}'


def read_protobuf(call, data):
    return translate(call, protobuf.decode(data, type_of(call)))


def outcome_of(reader, call, data):
    try:
        command = reader(call, data)
    except Refusal as refusal:
        assert 0 < len(str(refusal).encode()) < 1000
        return "refused"
    # What the wire would refuse for its types must not get in this way either.
    assert type(read_command(to_plain(command))) is type(command)
    return "read"


def test_fuzzed_calls_become_valid_commands_or_refusals():
    chance = random.Random(1)
    outcomes = {"read": 0, "refused": 0}
    for _ in range(5000):
        call = chance.choice([*CALLS, *[CALLS[0], CALLS[2]] * 4])
        field = call["type"].lower()
        text = bytearray(json.dumps(call | {field: mutated(call[field], chance)}).encode())
        if chance.random() < 0.2:
            start = chance.randrange(len(text))
            text[start : start + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        outcomes[outcome_of(read, call, bytes(text))] += 1
    assert min(outcomes.values()) > 500


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call["type"])
def test_a_call_means_the_same_in_protobuf(call):
    assert read_protobuf(call, to_protobuf(call, type_of(call))) == read(call)


def test_a_protobuf_list_has_the_limit_of_a_json_one():
    def roles(count):
        return protobuf.decode(b"\x0a\x00" * count, "RoleNames")["roles"]

    assert len(roles(limits.LIST_ITEMS)) == limits.LIST_ITEMS
    with pytest.raises(Refusal, match="limit of"):
        roles(limits.LIST_ITEMS + 1)


def test_fuzzed_protobuf_becomes_a_valid_command_or_a_refusal():
    chance = random.Random(2)
    samples = [(call, to_protobuf(call, type_of(call))) for call in [*CALLS, *[CALLS[0], CALLS[2]] * 4]]
    outcomes = {"read": 0, "refused": 0}
    for _ in range(8000):
        call, data = chance.choice(samples)
        outcomes[outcome_of(read_protobuf, call, damaged(data, chance))] += 1
    assert min(outcomes.values()) > 500


def test_a_large_body_reads_as_a_small_one_does():
    items = [{"n": number, "é": [1.5, None, True, "ü\n"]} for number in range(20_000)]
    document = {"a": [items, {"b": items}], "long": "x" * 10**6, "empty": []}
    assert decode(encode_ascii(document)) == document
    assert decode(b" " * 10**6 + b"7") == 7


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (b"[", b",nul]", "not valid JSON"),
        (b"[", b",1e999]", "not valid JSON"),
        (b"[", b',"\\ud800"]', "not valid JSON"),
        (b"[" * 65, b"]" * 65, "nested deeper"),
        (b"[" * 5000, b"]" * 5000, "nested deeper"),
    ],
    ids=["word", "number", "surrogate", "deep", "deeper"],
)
def test_a_large_body_is_refused_as_a_small_one_is(before, after, cause):
    for length in 1, 10**6:
        with pytest.raises(Refusal, match=cause):
            decode(before + b'"%b"' % (b"x" * length) + after)
