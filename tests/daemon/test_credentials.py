import random
import traceback

import pytest

from apportion.allocator.daemon.credentials import FILE_BYTES, Credentials
from apportion.allocator.master.access import Principal
from apportion.proto.errors import Refusal

SECRET = "hunter2"
FILE = f"""\
[principals.spark]
secret = "{SECRET}"
may = ["framework"]
roles = ["eng", "ops/batch"]

[principals."ops.example"]
secret = "pässword: long"
may = ["operator", "agent"]
"""
MESOS = f'{{"credentials": [{{"principal": "spark", "secret": "{SECRET}"}}]}}'
SPARK = Principal("spark", frozenset({"framework"}), ("eng", "ops/batch"))


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "credentials"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Credentials.load(path)

    return load


def test_principals_get_what_the_file_gives_them(load):
    credentials = load(FILE)
    assert credentials.authenticate("spark", SECRET) == SPARK
    expected = Principal("ops.example", frozenset({"operator", "agent"}), None)
    assert credentials.authenticate("ops.example", "pässword: long") == expected
    assert SECRET not in repr(vars(credentials))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace('["framework"]', '"Framework"').replace("secret", "Secret"),
        "# Our cluster\n\n" + FILE.replace('"eng"', '" eng "'),
    ],
)
def test_a_file_as_people_type_it_reads_the_same(load, text):
    assert load(text).authenticate("spark", SECRET) == SPARK


def test_mesos_own_file_allows_everything_unless_narrowed(load):
    everything = Principal("spark", frozenset({"framework", "agent", "operator"}))
    assert load(MESOS).authenticate("spark", SECRET) == everything
    narrowed = MESOS.replace('"secret"', '"may": ["framework"], "roles": ["eng", "ops/batch"], "secret"')
    assert load(narrowed).authenticate("spark", SECRET) == SPARK


def test_an_empty_list_of_roles_means_none(load):
    assert load(FILE.replace('"eng", "ops/batch"', "")).authenticate("spark", SECRET).roles == ()


@pytest.mark.parametrize(
    ("name", "secret"),
    [("spark", ""), ("spark", SECRET + " "), ("Spark", SECRET), ("ops.example", SECRET), (SECRET, "\udc80")],
)
def test_wrong_names_and_secrets_cannot_be_told_apart(load, name, secret):
    with pytest.raises(Refusal, match=r"^wrong principal or secret$") as refused:
        load(FILE).authenticate(name, secret)
    assert refused.value.code == "unauthenticated"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no principal"),
        (f"spark {SECRET}", "not valid TOML at line 1, column 7"),
        (f'spark = "{SECRET}"', r"a table \[principals.NAME\]"),
        (FILE.replace(f'"{SECRET}"', SECRET), "not valid TOML at line 2"),
        (FILE.replace(f'"{SECRET}"', "1234"), "'spark': it needs a secret"),
        (FILE.replace(SECRET, ""), "'spark': it needs a secret"),
        (FILE.replace("roles", SECRET), "'spark': its settings are"),
        (FILE.replace("framework", SECRET), "'spark': may must list"),
        (FILE.replace('may = ["framework"]', ""), "'spark': may must list"),
        (FILE.replace("ops/batch", f"{SECRET}/*"), "item 2 of roles"),
        (FILE.replace("spark", f'"spark:{SECRET}"'), "principal number 1"),
        (FILE.replace('"ops.example"', "ops.example"), "name with a dot"),
        (FILE + FILE, "not valid TOML at line 9"),
        (MESOS.replace("}]", '}, {"principal": "spark"}]'), "listed twice"),
        (MESOS[:-1], "not valid JSON at line 1"),
        (FILE.encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 10_000, "nested too deeply"),
        ("#" * (FILE_BYTES + 1), "larger than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_placed_without_showing_a_secret(load, text, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        load(text)
    assert SECRET not in "".join(traceback.format_exception(refused.value))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(Refusal, match="absent: cannot read it"):
        Credentials.load(tmp_path / "absent")


def test_mangled_files_raise_only_refusals_without_secrets(load):
    chance, refused = random.Random(3), 0
    for _ in range(1500):
        text = chance.choice((FILE, MESOS))
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(text))
            insert = chance.choice([*'[]{}"=.,\n\\\0', "", "1", "[[", "null", "true"])
            text = text[:place] + insert + text[place + chance.choice((0, 1, 8)) :]
        try:
            load(text)
        except Refusal as refusal:
            refused += 1
            assert SECRET not in str(refusal), text
    assert refused > 1000


@pytest.mark.parametrize(
    ("text", "cause"), [("// ours\n{}", "not valid JSON at line 1"), ("[]", "as JSON it must")]
)
def test_a_file_named_json_is_judged_as_json(tmp_path, text, cause):
    (tmp_path / "credentials.json").write_text(text)
    with pytest.raises(Refusal, match=cause):
        Credentials.load(tmp_path / "credentials.json")
