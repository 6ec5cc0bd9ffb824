"""Markdown output on stdout, and per-file details on stderr."""

import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence


def print_row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Start a table whose first column is left-aligned, and whose others are right-aligned."""
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1), flush=True)


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    rows = list(rows)
    print_header(*titles)
    for row in rows:
        print_row(*row)


def print_note(text: str) -> None:
    print(f"\n{text}", flush=True)


def log_detail(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def summarize_ratios(ratios: Mapping[str, float]) -> tuple[str, str]:
    """Format the geometric mean of `ratios`, and their minimum with its key."""
    worst_name = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return f"{mean:.2f}", f"{ratios[worst_name]:.2f}, {worst_name}"
