"""`--save`, and what `compare` and `report` make of it."""

import json
import random
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from apportion.bench.runs import compare, mesos, saved
from apportion.bench.runs.jobs import Run
from apportion.bench.runs.report import write_report
from apportion.proto import Refusal
from support.processes import run
from support.reports import read_in_browser

CASE = "NestedRoles/10000Agents/1000Frameworks"
JITTER = (0.98, 1.01, 1.0, 0.99, 1.02)


def write(path, *, label="", count=5, yardstick_s=0.1, names=(CASE,), offers=10, **figures):
    runs = [
        Run({"offers": offers} | {field: value * noise for field, value in figures.items()}, yardstick_s)
        for noise in JITTER[:count]
    ]
    saved.save(path, label, dict.fromkeys(names, runs))
    return path


def rows(text):
    cells = (
        [cell.strip() for cell in line.split("|")[2:-1]] for line in text.splitlines() if line[:1] == "|"
    )
    return {figure: rest for figure, *rest in cells}


def test_every_run_is_saved_with_its_yardstick(tmp_path):
    name, path = "SuppressOffers/10Agents/5Frameworks", tmp_path / "before.json"
    (printed,) = json.loads(run("bench", name, "--count", 2, "--save", path, "--json").stdout)
    kept = saved.load(path)
    assert (kept.version, kept.label, list(kept.cases)) == (1, "before", [name])
    first, second = kept.cases[name]
    assert first.yardstick_s > 0 and first.figures["offers"] == printed["offers"] == 10
    assert printed["idle_s"] == (first.figures["idle_s"] + second.figures["idle_s"]) / 2


def test_compare_knows_which_way_is_better(tmp_path):
    old = write(tmp_path / "old.json", allocate_s=0.1, idle_s=0.002, pods_per_s=1000, peak_mib=50)
    new = write(tmp_path / "new.json", allocate_s=0.05, idle_s=0.002, pods_per_s=800, peak_mib=50, offers=9)
    done = run("bench", "compare", old, new)
    table = rows(done.stdout)
    assert done.returncode == 0
    assert table["Figure"] == ["old", "new", "Change", "Verdict"]
    assert table["allocate_s"] == ["100 ms ±2%", "50 ms ±2%", "-50.0%", "better (p=0.008)"]
    assert table["pods_per_s"] == ["1,000/s ±2%", "800/s ±2%", "-20.0%", "WORSE (p=0.008)"]
    assert table["idle_s"][2:] == ["+0.0%", "noise (p=1.000)"]
    assert table["offers"][3].startswith("other work")

    failed = run("bench", "compare", old, new, "--fail-on-regression")
    assert (failed.returncode, failed.stderr) == (1, f"regression: {CASE} pods_per_s -20.0%\n")
    assert run("bench", "compare", old, new, "--fail-on-regression", "--threshold", 25).returncode == 0


def test_one_run_cannot_pass_for_no_regression(tmp_path):
    old, new = (saved.load(write(tmp_path / f"{time}.json", count=1, allocate_s=time)) for time in (1, 9))
    with pytest.raises(Refusal, match="--count 3 or more"):
        compare.regressions(compare.changes(old, new, scaled=False), 5)


def test_scaling_forgives_a_slower_machine(tmp_path):
    old = saved.load(write(tmp_path / "a", allocate_s=1, pods_per_s=100, peak_mib=50))
    new = saved.load(write(tmp_path / "b", allocate_s=2, pods_per_s=50, peak_mib=50, yardstick_s=0.2))
    assert [round(each.percent) for each in compare.changes(old, new, scaled=False)] == [100, -50, 0]
    assert [round(each.percent) for each in compare.changes(old, new, scaled=True)] == [0, 0, 0]


def test_labels_stay_text_and_unmatched_cases_are_named(tmp_path):
    old = saved.load(write(tmp_path / "a", label="a|<b>\n", names=(CASE, "Gone/1Agents"), allocate_s=1))
    new = saved.load(write(tmp_path / "b", allocate_s=1))
    text = compare.describe(old, new, compare.changes(old, new, scaled=False), scaled=False)
    assert text.splitlines()[-1] == r"Only in a\|\<b\>\\n: Gone/1Agents."


def test_times_are_scaled_against_mesos_and_memory_is_not():
    slow_machine = Run({"allocate_s": 0.155, "peak_mib": 305}, yardstick_s=2 * mesos.YARDSTICK_S)
    assert mesos.advantages(CASE, [slow_machine]) == pytest.approx({"allocate_s": 20, "peak_mib": 10})


def test_mesos_figures_are_those_recorded(shared):
    baseline = json.loads((shared / "mesos-baseline.json").read_text())
    recorded = {
        f"{row.pop('name')}/{row.pop('agents')}Agents/{row.pop('frameworks')}Frameworks": row
        for row in baseline["results"]
    }
    for row in json.loads((shared / "mesos-hard-cases.json").read_text())["results"]:
        scale = baseline["yardstick_s"] / row["yardstick_s"]
        figures = {field: pytest.approx(row[field] * scale) for field in ("allocate_s", "add_agents_s")}
        name = f"{row['name']}/10000Agents/1000Frameworks"
        recorded.setdefault(name, figures | {"peak_mib": row["peak_mib"]})
    assert (recorded, baseline["yardstick_s"]) == (mesos.RECORDED, mesos.YARDSTICK_S)


def test_report_charts_time_size_and_mesos(tmp_path):
    names = CASE, "NestedRoles/1000Agents/1000Frameworks", "FromALaterRelease/1Things"
    old = write(tmp_path / "old.json", label="$x^$ <b>", names=names, allocate_s=0.2, peak_mib=90)
    new = write(tmp_path / "new.json", names=names, allocate_s=0.1, yardstick_s=mesos.YARDSTICK_S)
    done = run("bench", "report", new, old, "--format", "svg", cwd=tmp_path)
    assert done.stderr == ""
    *charts, page = (tmp_path / line for line in done.stdout.split())
    assert [chart.stem for chart in charts] == [
        "against-mesos",
        "NestedRoles-by-size",
        "NestedRoles-over-time",
    ]
    assert all(ElementTree.parse(chart).getroot().tag.endswith("svg") for chart in charts)
    assert "not measured side by side" in charts[0].read_text()
    html = page.read_text()
    assert "15.5 times faster" in html and "$x^$ &lt;b&gt;" in html
    assert html.count('src="data:image/svg+xml') == html.count("src=") == 3


def test_a_report_opens_with_its_losses_and_doubts(tmp_path):
    figures = {"allocate_s": 0.155, "add_frameworks_s": 12 * 0.0334}
    runs = [Run(figures, mesos.YARDSTICK_S * busy) for busy in (0.9, 1, 2)]
    saved.save(tmp_path / "busy.json", "", {CASE: runs})
    *_, page = write_report([saved.load(tmp_path / "busy.json")], tmp_path, ".svg")
    opening = page.read_text().partition("<table")[0]
    assert "one allocation cycle is 10 times faster" in opening
    assert (
        f"loses on 1 of 2 figures, and its weakest is add_frameworks_s of {CASE}: 12 times slower" in opening
    )
    assert "The yardstick is unsteady" in opening
    assert "add_frameworks_s: 12 times slower" in (tmp_path / "against-mesos.svg").read_text()
    assert '"Runs">3<' in page.read_text() and '"Spread">±55%<' in page.read_text()


@pytest.mark.slow
def test_a_report_reads_in_both_themes_wide_and_narrow(tmp_path):
    figures = dict.fromkeys(mesos.RECORDED[CASE], 0.0123)
    path = write(tmp_path / "run.json", label="a-long-label-" * 8, yardstick_s=mesos.YARDSTICK_S, **figures)
    (finding,) = read_in_browser(write_report([saved.load(path)], tmp_path, ".png")[-1])
    assert finding.startswith("Against Mesos, one allocation cycle is 126 times faster.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a file from"),
        ('[{"name": "Wire"}]', "as `--json` prints"),
        ('{"version": 2}', "version 2; this release reads 1"),
        ('{"version": 1, "label": "a", "taken_at": "2030-01-01T00:00:00Z", "cases": 3}', r"\$.cases"),
        ("[" * 100_000, "is not a file from"),
    ],
    ids=range(5),
)
def test_another_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(Refusal, match=f"other.json.*{message}"):
        saved.load(tmp_path / "other.json")


def test_a_damaged_file_is_read_or_refused(tmp_path):
    path = write(tmp_path / "run.json", count=2, allocate_s=1, pods_per_s=5)
    good, original, chance, compared = saved.load(path), path.read_bytes(), random.Random(0), 0
    for _ in range(1500):
        at = chance.randrange(len(original))
        piece = chance.choice([b"", b"-", b"0", b"e999", b"e-400", b'"', b"\xff", b"null", b"[]", b"{}"])
        path.write_bytes(original[:at] + piece + original[at + chance.randrange(4) :])
        with suppress(Refusal):
            damaged = saved.load(path)
            changes = compare.changes(damaged, good, scaled=True)
            compared += bool(compare.describe(damaged, good, changes, scaled=True))
    assert 0 < compared < 1500
