"""The manual is checked against the code, and its examples are run."""

import dataclasses
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from apportion.allocator.daemon import Settings
from apportion.allocator.daemon.config import read_config
from apportion.proto.messages.base import Command, Event, Spec, View

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(name), re.DOTALL | re.MULTILINE)


def leaves(base):
    for child in base.__subclasses__():
        yield from leaves(child) if child.__subclasses__() else [child]


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{name}-{number}")
        for name in PAGES
        for number, code in enumerate(blocks(name, "python"))
    ],
)
def test_an_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    runner = ["-m", "pytest", "-q"] if "def test_" in code else []
    done = subprocess.run(
        [sys.executable, *runner, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_configuration_is_read(tmp_path):
    [example] = blocks("daemon.md", "toml")
    (tmp_path / "example.toml").write_text(example, encoding="utf-8")
    assert read_config(tmp_path / "example.toml")["weights"]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", text(name))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if name != "README.md" and f"docs/{name}" not in text("README.md")] == []


def test_every_option_of_the_daemon_is_described():
    names = {field.name.replace("_", "-") for field in dataclasses.fields(Settings)} - {"weights", "quotas"}
    assert {name for name in names if f"`{name}`" not in text("daemon.md")} == set()


def test_every_message_and_field_is_in_the_protocol():
    reference = text("protocol.md") + text("pods.md")
    words = set(re.findall(r"\w+", reference))
    for base in (Command, Event, Spec, View):
        for message in leaves(base):
            if message.__module__.startswith("apportion.proto.messages"):
                expected = {*message.__struct_encode_fields__, message.__struct_config__.tag} - {None}
                assert expected - words == set(), message


def test_the_public_surface_is_what_the_page_lists():
    rows = re.findall(r"^\| `(apportion[\w.]+)` \|(.*?)\|", text("api.md"), re.MULTILINE)
    listed = {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}
    exported = {}
    for top in ("agents", "allocator", "bench", "proto"):
        found = pkgutil.walk_packages([str(ROOT / top)], f"apportion.{top}.")
        for name in (f"apportion.{top}", *(each.name for each in found if each.ispkg)):
            if names := getattr(importlib.import_module(name), "__all__", None):
                exported[name] = set(names)
    assert exported == listed
