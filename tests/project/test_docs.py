"""The manual is checked against the code, and its examples are run."""

import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

from apportion.allocator.daemon.config import read_config
from support.examples import run_example

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(name), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{name}-{number}")
        for name in PAGES
        for number, code in enumerate(blocks(name, "python"))
    ],
)
def test_an_example_runs(code, tmp_path):
    run_example(code, tmp_path)


def test_the_example_configuration_is_read(tmp_path):
    [example] = blocks("docs/reference/settings.md", "toml")
    (tmp_path / "example.toml").write_text(example, encoding="utf-8")
    assert read_config(tmp_path / "example.toml")["weights"]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(name)):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if name != "README.md" and name not in text("README.md")] == []


def test_the_generated_pages_are_up_to_date():
    for path, expected in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text(encoding="utf-8") == expected, "run docs/generate.py"


def test_the_public_surface_is_what_the_page_lists():
    rows = re.findall(r"^\| `(apportion[\w.]+)` \|(.*?)\|", text("docs/api.md"), re.MULTILINE)
    listed = {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}
    exported = {}
    for top in ("agents", "allocator", "bench", "proto"):
        found = pkgutil.walk_packages([str(ROOT / top)], f"apportion.{top}.")
        for name in (f"apportion.{top}", *(each.name for each in found if each.ispkg)):
            if names := getattr(importlib.import_module(name), "__all__", None):
                exported[name] = set(names)
    assert exported == listed


def test_each_listed_member_exists():
    page = text("docs/api.md")
    packages = map(importlib.import_module, re.findall(r"^\| `(apportion[\w.]+)`", page, re.MULTILINE))
    public = {name: getattr(package, name) for package in packages for name in package.__all__}
    for name, members in re.findall(r"^- `(\w+)`: (.*)", page, re.MULTILINE):
        kind = public[name]
        for member in members.split(", "):
            if not hasattr(kind, member):  # Then it must be set on each instance.
                ours = [each for each in kind.__mro__ if each.__module__.startswith("apportion")]
                source = "".join(map(inspect.getsource, ours))
                assert re.search(rf"(self\.|^    ){member}\b", source, re.MULTILINE), f"{name}.{member}"
