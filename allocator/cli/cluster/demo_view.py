"""What the demo shows: live bars on a terminal, and a line a second elsewhere."""

import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from apportion.allocator.cli.common.output import percent, print_table
from apportion.allocator.cli.operate.roles import as_tree
from apportion.proto.errors import printable
from apportion.proto.messages.queries import RoleView, Summary

_COLOURS = ("cyan", "yellow", "magenta", "green", "blue")
_WIDTH_BESIDE_BARS = 42
_WIDEST_BAR = 60


def largest_gap(roles: Sequence[RoleView]) -> float:
    return max((abs(role.share - role.fair_share) for role in roles), default=0.0)


class View:
    def __init__(self, live: Live | None) -> None:
        self._live = live
        self._caption = ""
        self._next_line_at = 1.0

    def announce(self, caption: str) -> None:
        self._caption = caption
        if self._live is None:
            print(caption, flush=True)

    def update(self, roles: Sequence[RoleView], summary: Summary, elapsed: float) -> None:
        if self._live is not None:
            tasks = summary.tasks
            counts = f"{tasks.get('running', 0):,} tasks running, {tasks.get('finished', 0):,} finished"
            footer = Text(f"{elapsed:.0f} s: {counts}. | marks the fair share.", "dim")
            bars = _bars(roles, self._live.console)
            self._live.update(Group(Text(self._caption, "bold"), "", bars, "", footer), refresh=True)
        elif elapsed >= self._next_line_at:
            self._next_line_at = int(elapsed) + 1
            shares = (f"{printable(role.role)} {role.share:.0%}" for role in roles if role.frameworks)
            print(f"{int(elapsed):4} s  {', '.join(shares)}", flush=True)

    def summarise(
        self, roles: Sequence[RoleView], summary: Summary, elapsed: float, cycles: Collection[float]
    ) -> None:
        if self._live is None:
            print()
            numbers = "weight", "share", "fair"
            rows = ([label, *_numbers(role)] for label, role in as_tree(roles))
            print_table(["role", *numbers], rows, right=numbers)
        offers, finished = summary.counters.get("offers", 0), summary.tasks.get("finished", 0)
        print(f"\nIn {elapsed:.0f} s: {offers:,} offers made and {finished:,} tasks finished.")
        if cycles:
            print(f"The median allocation cycle took {statistics.median(cycles) * 1000:.1f} ms.")
        print(f"No role is more than {largest_gap(roles) * 100:.1f} percentage points from its fair share.")


@contextmanager
def open_view() -> Iterator[View]:
    console = Console(highlight=False)
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            yield View(live)
    else:
        yield View(None)


def _numbers(role: RoleView) -> list[str]:
    return [f"{role.weight:g}", percent(role.share), percent(role.fair_share)]


def _bars(roles: Sequence[RoleView], console: Console) -> Table:
    width = max(10, min(_WIDEST_BAR, console.width - _WIDTH_BESIDE_BARS))
    full, empty = "#." if console.options.ascii_only else "█·"
    table = Table("ROLE", box=None, pad_edge=False, header_style="dim")
    for header in ("WEIGHT", "SHARE", "FAIR"):
        table.add_column(header, justify="right", min_width=6)
    table.add_column(no_wrap=True)
    families = 0
    for label, role in as_tree(roles):
        families += (top := "/" not in role.role)
        filled = min(width, round(role.share * width))
        bar = Text.assemble(
            (full * filled, _COLOURS[families % len(_COLOURS)]), (empty * (width - filled), "dim")
        )
        if role.fair_share:
            mark = min(width, round(role.fair_share * width))
            bar = Text.assemble(bar[:mark], ("|", "bold"), bar[mark:])
        table.add_row(Text(printable(label), "bold" if top else ""), *_numbers(role), bar)
    return table
