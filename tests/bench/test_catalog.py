import json

import pytest

from apportion.bench.cases.catalog import FAMILIES, all_cases, quick_cases, select
from apportion.proto import Refusal
from support.processes import run


def names(*patterns):
    return [case.name for case in select(patterns)]


def test_a_family_covers_the_whole_of_mesos_table():
    found = names("ExtremeSuppressOffers")
    assert len(found) == 6 * 8
    assert found[0] == "ExtremeSuppressOffers/1000Agents/1Frameworks"
    assert found[-1] == "ExtremeSuppressOffers/50000Agents/6000Frameworks"


def test_parts_match_whole_and_from_the_start():
    assert {name.split("/")[0] for name in names("SuppressOffers")} == {"SuppressOffers"}
    assert {name.split("/")[0] for name in names("Scheduling")} == {"Scheduling"}
    assert {name.split("/")[1] for name in names("DeclineOffers/1000Agents")} == {"1000Agents"}


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("NestedRoles/123Agents/7Frameworks", "NestedRoles/123Agents/7Frameworks"),
        ("nestedroles/123agents/7FRAMEWORKS/", "NestedRoles/123Agents/7Frameworks"),
        ("Scheduling/5000Nodes/1000Pods", "Scheduling/5000Nodes/1000Pods"),
        ("BenchmarkScheduling/5000Nodes/0Pods", "Scheduling/5000Nodes/0Pods"),
        ("SchedulingSpread/50Nodes/10Pods/99Pending", "SchedulingSpread/50Nodes/10Pods/99Pending"),
    ],
)
def test_a_full_name_selects_one_case_of_any_size(pattern, name):
    assert names(pattern) == [name]


def test_overlapping_patterns_select_a_case_once():
    assert names("Wire", "Wire/10000Agents") == names("Wire")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("Extreme", "did you mean ExtremeSuppressOffers"),
        ("DeclinOffers", "did you mean DeclineOffers"),
        ("", "--list"),
        ("Wire/10Nodes", "Wire/<N>Agents/<N>Frameworks"),
        ("Wire/1Agents/1Frameworks/1Pending", "Wire/<N>Agents/<N>Frameworks"),
        ("Wire/77Agents", "for other sizes, give all of"),
        ("Wire/0Agents/1Frameworks", "Agents must be from 1 to"),
        ("Wire/1Agents/99999999999Frameworks", "Frameworks must be from 1 to"),
    ],
)
def test_a_pattern_that_matches_nothing_says_why(pattern, message):
    with pytest.raises(Refusal, match=message):
        select([pattern])


def test_the_quick_subset_is_a_small_part_of_the_list():
    listed = run("bench", "--list").stdout.split()
    assert listed == [case.name for case in all_cases()]
    assert {case.name for case in quick_cases()} < set(listed)
    assert {name.split("/")[0] for name in listed} == {family.name for family in FAMILIES}
    assert json.loads(run("bench", "--list", "--json", "Wire/10000Agents").stdout) == [
        {"name": "Wire/10000Agents/100Frameworks"}
    ]
