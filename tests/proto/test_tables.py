import contextlib
import random

import pytest

from apportion.proto import Refusal
from apportion.proto.tables import read_file, read_table


def read(text):
    rows = read_table(text, "t.csv", required=("name", "cpu_milli"), optional=("model",))
    return [(row.text("name"), row.integer("cpu_milli"), row.text("model", "")) for row in rows]


def cell(text):
    return read_table(f"a;b\nx;{text}\n", "t.csv", required=("a", "b"))[0]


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
    assert cell(text).number("b") == value


def test_one_comma_before_three_digits_is_ambiguous_unless_the_number_is_whole():
    assert cell("1,234").integer("b") == 1234
    with pytest.raises(Refusal, match=r"could be 1234 or 1\.234"):
        cell("1,234").number("b")


@pytest.mark.parametrize("mark", ",.")
def test_a_longer_number_in_the_file_settles_what_the_mark_means(mark):
    text = "a;b\n64,000;427,061\n1;12,902,960\n".replace(",", mark)
    row = read_table(text, "t.csv", required=("a", "b"))[0]
    assert (row.integer("a"), row.number("b")) == (64000, 427061)


def test_files_are_utf8_with_or_without_a_mark(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("name,cpu_milli\né,1\n", encoding="utf-8-sig")
    assert read(read_file(path)) == [("é", 1, "")]
    path.write_text("name", encoding="utf-16")
    with pytest.raises(Refusal, match="save it as UTF-8"):
        read_file(path)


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
