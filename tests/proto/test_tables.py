import contextlib
import random

import pytest

from apportion.proto import Refusal
from apportion.proto.tables.columns import BYTE_UNITS, CPU_UNITS, TIME_UNITS, columns, remap
from apportion.proto.tables.reading import read_table

LAYOUT = {name: columns(name) for name in ("name", "cpu_milli", "model")}
AB = {name: columns(name) for name in "ab"}


def read(text):
    rows = read_table(text, "t.csv", LAYOUT, required=("name", "cpu_milli")).rows
    return [(row.text("name"), row.integer("cpu_milli"), row.text("model", "")) for row in rows]


def cell(text, *mappings):
    return read_table(f"a;b\nx;{text}\n", "t.csv", remap(AB, mappings), required="ab").rows[0]


@pytest.mark.parametrize(
    "text",
    [
        "name,cpu_milli,model\na,1500,T4\nb,2000,\n",
        "name;cpu_milli;model\r\na;1500;T4\r\nb;2000;\r\n",
        "name\tcpu_milli\tmodel\ra\t1500\tT4\rb\t2000",
        "sep=;\nname;cpu_milli;model\na;1500,0;T4\nb;2 000;N/A\n",
        "Machines, by name\n\n Model , CPU Milli ,NAME,notes\nT4, 1500 ,a,old\n,,,\n,2E+03,b,\n\n",
        '"name","cpu_milli","model",\n"a","1,500","T4",\n# spare\nname,cpu_milli,model,\nb,2000.0,,\n',
    ],
)
def test_tables_as_people_save_them_read_alike(text):
    assert read(text) == [("a", 1500, "T4"), ("b", 2000, "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t.csv, line 1: no header was found; it must name name, cpu_milli"),
        ("Title\nname,cpus\na,1\n", "line 2: the header lacks cpu_milli"),
        ("name,cpu_milli,Name\n", "line 1: there are two columns named name"),
        ("name,cpu_milli\n\na,1,500\n", "line 3: there are 3 cells, and the header has 2"),
        ("name,cpu_milli\na\n", "line 2: cpu_milli is empty"),
        ("name,cpu_milli\na,lots\n", "line 2: cpu_milli 'lots' is not a number"),
        ("name,cpu_milli\na,inf\n", "is not a number"),
        ("name,cpu_milli\na,-1\n", "is negative"),
        ("name,cpu_milli\na,1e99\n", "is too large"),
        ("name,cpu_milli\na,1.5\n", "must be a whole number"),
        ("name,cpu_milli\na,32.000\n", "'32.000' could be 32000 or 32"),
        ("name,cpu_milli\na,1\nb,2\nTotal,3\n", "line 4: this looks like a row of totals"),
        ('name,cpu_milli,model\na,1,"T4\nb,2,T4\n', "line 2: a quotation mark is not closed"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(Refusal, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "value"), [("1.234", 1.234), ("0,5", 0.5), ("1.234,5", 1234.5), ("1,234,567.5", 1234567.5)]
)
def test_numbers(text, value):
    assert cell(text).amount("b", TIME_UNITS) == value


def test_one_comma_before_three_digits_is_ambiguous_unless_the_number_is_whole():
    assert cell("1,234").integer("b") == 1234
    with pytest.raises(Refusal, match=r"could be 1234 or 1\.234"):
        cell("1,234").amount("b", TIME_UNITS)


@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("other", ["12,902,960", "0.5"])
def test_another_number_in_the_file_settles_what_the_mark_means(mark, other):
    text = f"a;b\n64,000;427,061\n1;{other}\n".translate(str.maketrans(",.", ",." if mark == "," else ".,"))
    row = read_table(text, "t.csv", AB, required="ab").rows[0]
    assert (row.integer("a"), row.amount("b", TIME_UNITS)) == (64000, 427061)


@pytest.mark.parametrize(
    ("text", "units", "value"),
    [
        ("500m", CPU_UNITS, 500),
        ("1,5", CPU_UNITS, 1500),
        ("1Gi", BYTE_UNITS, 2**30),
        ("1.5 GiB", BYTE_UNITS, 1.5 * 2**30),
        ("2G", BYTE_UNITS, 2e9),
        ("0", BYTE_UNITS, 0),
    ],
)
def test_amounts_with_units(text, units, value):
    assert cell(text).amount("b", units) == value


def test_a_mapping_gives_bare_numbers_their_unit():
    with pytest.raises(Refusal, match=r"line 2: b '4' has no unit.*b=b:Mi"):
        cell("4").amount("b", BYTE_UNITS)
    assert [cell(text, "b=B:Gi").amount("b", BYTE_UNITS) for text in ("4", "1Ki")] == [2**32, 1024]
    with pytest.raises(Refusal, match="unknown unit, 'zz'"):
        cell("4", "b=b:zz").amount("b", BYTE_UNITS)


@pytest.mark.parametrize(
    "text",
    ["86460", "1970-01-02T00:01:00Z", "1970-01-02 00:01", "1970/1/2 00:01:00 UTC", "1970-01-02T02:01+02:00"],
)
def test_times(text):
    assert cell(text).time("b") == 86_460


@pytest.mark.parametrize("text", ["01/02/2024", "2024-13-01", "10:30", "01.02.2024 10:00"])
def test_other_dates_are_not_guessed_at(text):
    with pytest.raises(Refusal, match="is neither seconds nor an ISO time"):
        cell(text).time("b")


@pytest.mark.parametrize(
    "text", ["91800", "1-01:30:00", "25:30:00", "1 days 01:30:00", "25h30m", "P1DT90M", "25,5 h"]
)
def test_durations(text):
    assert cell(text).duration("b") == 91_800


def test_damaged_tables_raise_nothing_but_refusals():
    chance = random.Random(1)
    survivors = 0
    for _ in range(3000):
        text = list("name,cpu_milli,model\na,1500,T4\nb,2000,\n")
        for _ in range(chance.randint(1, 5)):
            text.insert(chance.randrange(len(text)), chance.choice(",;\t\"\n\r\0 .-e9#'²٣\u2028"))
        with contextlib.suppress(Refusal):
            survivors += all(cpus >= 0 for _, cpus, _ in read("".join(text)))
    assert survivors > 50
