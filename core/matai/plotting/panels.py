"""Combining SVG fragments into one document."""

from collections.abc import Sequence
from itertools import accumulate, batched
from typing import NamedTuple


class Panel(NamedTuple):
    """An SVG fragment and its size in pixels."""

    svg: str
    width: float
    height: float


def join_panels(panels: Sequence[Panel], column_count: int) -> str:
    """Return one SVG document with `panels` in a grid of `column_count` columns."""
    widths = (
        max((panel.width for panel in panels[column::column_count]), default=0)
        for column in range(column_count)
    )
    rows = batched(panels, column_count, strict=False)
    lefts = list(accumulate(widths, initial=0.0))
    tops = list(accumulate((max(panel.height for panel in row) for row in rows), initial=0.0))
    groups = "".join(
        f'<g transform="translate({lefts[index % column_count]:.0f} '
        f'{tops[index // column_count]:.0f})">{panel.svg}</g>'
        for index, panel in enumerate(panels)
    )
    size = f'width="{lefts[-1]:.0f}" height="{tops[-1]:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {lefts[-1]:.0f} '
        f'{tops[-1]:.0f}"><rect {size} fill="#fff"/>{groups}</svg>'
    )
