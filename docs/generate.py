"""Writes what the code already knows into the reference. Run it after changing a message or a setting."""

import ast
import dataclasses
import inspect
import re
from itertools import pairwise
from pathlib import Path

import msgspec

from apportion.allocator.daemon import Settings
from apportion.proto import messages
from apportion.proto.codec import leaf_classes
from apportion.proto.messages import pod_specs
from apportion.proto.messages.base import Command, Event

REFERENCE = Path(__file__).parent / "reference"
_GENERATED = re.compile(r"(<!-- generated -->\n).*(<!-- end -->)", re.DOTALL)


def settings() -> list[str]:
    body = ast.parse(inspect.getsource(Settings)).body[0].body
    meanings = {
        field.target.id: after.value.value
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    return [
        f"- `{field.name.replace('_', '-')}{_default(field.default)}`: {meanings[field.name]}"
        for field in dataclasses.fields(Settings)
        if field.name in meanings
    ]


def _default(value: object) -> str:
    if value is None or value is False or value == ():
        return ""
    return (
        f"={value:g}"
        if isinstance(value, float)
        else f"={','.join(value) if isinstance(value, tuple) else value}"
    )


def all_messages() -> list[str]:
    lines = []
    leaves = set(leaf_classes(msgspec.Struct))
    for module in sorted([pod_specs, *(getattr(messages, name) for name in messages.__all__)], key=str):
        name = module.__name__.rpartition(".")[2]
        lines += ["", f"## [{name}](../../proto/messages/{name}.py)", "", "```text"]
        kinds = [kind for kind in vars(module).values() if isinstance(kind, type) and kind in leaves]
        lines += [*(_signature(kind) for kind in kinds if kind.__module__ == module.__name__), "```"]
    return lines


def _signature(kind: type[msgspec.Struct]) -> str:
    arrow = "→" if issubclass(kind, Command) else "←" if issubclass(kind, Event) else ""
    fields = (field.encode_name + "?" * (not field.required) for field in msgspec.structs.fields(kind))
    summary = (kind.__doc__ or "").partition("\n")[0].partition(". ")[0].removesuffix(".") if arrow else ""
    signature = f"{arrow}{kind.__struct_config__.tag or kind.__name__}({', '.join(fields)})"
    return signature + (f"\n    {summary}." if summary else "")


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    texts = {}
    for name, lines in (("settings.md", settings()), ("messages.md", all_messages())):
        before, opening, closing, after = _GENERATED.split((REFERENCE / name).read_text(encoding="utf-8"))
        texts[REFERENCE / name] = before + opening + "\n".join(lines) + "\n" + closing + after
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
