"""Each case does the work that its name promises. How long it takes is not for a test to judge."""

import json
import os
import pstats
import re

import pytest

from apportion.bench.cases.catalog import FAMILIES, Case, select
from apportion.bench.cases.meter import Meter
from support.processes import run

ALLOCATOR_FIELDS = ["offers", "add_frameworks_s", "add_agents_s", "recover_s", "allocate_s", "idle_s"]


async def play(name):
    lines = []
    (case,) = select([name])
    meter = Meter(lines.append)
    return await case.load()(meter), "\n".join(lines), meter


def offers_by_round(text):
    return [int(count) for count in re.findall(r"allocate\(\) took .* to make (\d+) offers", text)]


@pytest.mark.parametrize(
    ("name", "offers"),
    [
        ("ExtremeSuppressOffers/60Agents/100Frameworks", [60] * 5),
        ("ExtremeSuppressOffers/1Agents/1Frameworks", [1] * 5),
        ("SuppressOffers/60Agents/10Frameworks", [60, 60, 60, 60, 0]),
        ("DeclineOffers/60Agents/4Frameworks", [60] * 3 + [0] * 17),
        ("NestedRoles/60Agents/30Frameworks", [60] * 5),
        ("RandomSorter/60Agents/30Frameworks", [60] * 5),
        ("OneQuota/60Agents/100Frameworks", [60] * 5),
        ("Churn/60Agents/10Frameworks", [60] * 5),
        ("LargeAndSmallQuota/60Agents/60Frameworks", [70]),
        ("LargeAndSmallQuota/300Agents/300Frameworks", [350]),
        ("ManySuppressed/20Agents/2Active/50Suppressed", [20] * 15),
        ("MostlyFiltered/40Agents/10Frameworks", [40] * 5),
        ("RolesAtLimit/40Agents/10Frameworks", [40] * 5),
        ("UnusedGuarantees/40Agents/10Frameworks", [22] * 5),
        ("DeepRoles/40Agents/10Frameworks", [40] * 5),
        ("MultiRole/40Agents/10Frameworks", [40] * 5),
        ("ManyPortRanges/20Agents/10Frameworks", [20] * 5),
        ("Reserved/40Agents/10Frameworks", [40] * 5),
        ("Constrained/40Agents/10Frameworks", [40] * 5),
        ("GpuAgents/40Agents/10Frameworks", [40] * 5),
    ],
)
async def test_allocator_cases_make_the_offers_expected(name, offers):
    figures, text, _ = await play(name)
    assert list(figures) == ALLOCATOR_FIELDS
    assert offers_by_round(text) == offers
    assert figures["offers"] == offers[0]
    assert re.search("An idle cycle took .* to make 0 offers", text)


async def test_production_launches_on_most_agents_in_every_round():
    figures, text, _ = await play("Production/100Agents/40Frameworks")
    assert figures["offers"] > 100  # Limits and reservations split some agents.
    assert [int(count) > 50 for count in re.findall(r"Launched (\d+) tasks", text)] == [True] * 5


async def test_rounds_without_offers_stay_out_of_the_median():
    figures, _, meter = await play("DeclineOffers/30Agents/2Frameworks")
    assert figures["allocate_s"] == meter.laps["allocate"][0]
    assert figures["recover_s"] == meter.laps["recover"][0]


async def test_most_frameworks_do_filter_most_agents():
    _, text, _ = await play("MostlyFiltered/40Agents/10Frameworks")
    assert f"Set {9 * 38} filters" in text


async def test_metrics_are_read_in_both_forms():
    figures, text, _ = await play("Metrics/10Agents/3Frameworks")
    assert list(figures) == ["snapshot_s", "prometheus_s"]
    assert len(re.findall(r"GET /metrics\S* took .* for [1-9]\d+ bytes", text)) == 2


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_every_family_has_its_function(family):
    assert callable(Case(family, family.table[0]).load())


def test_text_reads_like_mesos():
    text = run("bench", "ExtremeSuppressOffers/30Agents/200Frameworks").stdout
    assert "Using 30 agents and 200 frameworks\nAdded 200 frameworks in " in text
    assert "\nAdded 30 agents in " in text
    assert text.count("to make 30 offers with 198 out of 200 frameworks suppressing offers\n") == 5


def test_json_has_the_stated_fields_and_nothing_else(tmp_path):
    cases = {
        "NestedRoles/20Agents/4Frameworks": ALLOCATOR_FIELDS,
        "Scheduling/20Nodes/10Pods/15Pending": ["placed", "pods_per_s", "ns_per_pod"],
        "ReadState/20Agents/2Frameworks": ["read_s", "longest_hold_up_s"],
    }
    done = run("bench", *cases, "--json", cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")
    results = json.loads(done.stdout)
    assert {each["name"]: list(each) for each in results} == {
        name: ["name", *fields, "peak_mib"] for name, fields in cases.items()
    }
    assert (results[0]["offers"], results[1]["placed"]) == (20, 15)
    assert all(10 < each["peak_mib"] < 2000 for each in results)
    assert list(tmp_path.iterdir()) == []


def test_wire_goes_through_a_daemon_of_its_own_and_profiles_it(tmp_path):
    name, profile = "Wire/30Agents/3Frameworks", tmp_path / "wire.prof"
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = run("bench", name, "--cpuprofile", profile, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("30 offers were made and declined") == 9
    assert done.stdout.count("30 tasks were launched, finished and acknowledged") == 3
    assert "over 300 revivals" in done.stdout
    revivals_in_the_daemon = {
        calls
        for (file, _, function), (calls, *_) in pstats.Stats(str(profile)).stats.items()
        if function == "revive" and "/allocator/core/" in file
    }
    assert revivals_in_the_daemon == {300}
    assert list(tmp_path.iterdir()) == [profile]


def test_a_profile_holds_only_the_timed_part(tmp_path):
    profile = tmp_path / "allocate.prof"
    run("bench", "NestedRoles/20Agents/4Frameworks", "--cpuprofile", profile, "--phase", "allocate")
    functions = {name for _, _, name in pstats.Stats(str(profile)).stats}
    assert "allocate" in functions
    assert not functions & {"_no_two_alike", "add_agent", "decline"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Wire/1Agents/2Frameworks"], "at least one agent for each framework"),
        (["Wire", "--count", "0"], "--count must be at least 1"),
        (["Wire", "--save", "no/such/folder.json"], "No such file or directory"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, tmp_path):
    done = run("bench", *arguments, "--json", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and done.stderr.count("\n") == 1
