"""A report table as text that fits a terminal."""

import math
import re
import textwrap

from tabulate import tabulate

from matai.base.text import escape_control_characters, get_display_width, truncate_middle
from matai.report.comparison_tables import VERDICT_SYMBOLS, ReportTable, TableValue

MAX_NAME_WIDTH = 24
MIN_HEADER_WIDTH = 9
LEFT_ALIGNED_COLUMNS = ("Learner", "Picked", "Actual", "Mostly predicted", "Kept")


def _wrap_header(header: str, width: int) -> str:
    lines = [""]
    for word in re.findall(r"[^ _=-]+[ _=-]*|[ _=-]+", escape_control_characters(header)):
        if lines[-1] and get_display_width((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(truncate_middle(line.strip(), MAX_NAME_WIDTH) for line in lines)


def _format_column(values: list[TableValue], is_stacked: bool) -> list[str]:
    """Align means, standard deviations and verdicts. If `is_stacked`, use two lines a value."""
    has_verdicts = any(value.verdict in VERDICT_SYMBOLS for value in values)
    std_width = max(len(value.std) for value in values)
    texts = []
    for value in values:
        symbol = f" {VERDICT_SYMBOLS.get(value.verdict, ' ')}" if has_verdicts else ""
        text = truncate_middle(escape_control_characters(value.text), 2 * MAX_NAME_WIDTH)
        if is_stacked:
            second_line = f"\n±{value.std}{' ' * len(symbol)}" if value.std else ""
            texts.append(text + symbol + second_line)
        else:
            if std_width and "/" not in text:
                text += f" ± {value.std:<{std_width}}" if value.std else " " * (std_width + 3)
            texts.append(text + symbol)
    return texts


def _render_block(
    table: ReportTable, column_indices: range, is_stacked: bool, header_width: int
) -> str:
    rows = [*table.rows, *table.footer_rows]
    names = [truncate_middle(escape_control_characters(name), MAX_NAME_WIDTH) for name, _ in rows]
    columns = []
    headers = []
    for index in column_indices:
        columns.append(_format_column([values[index] for _, values in rows], is_stacked))
        headers.append(_wrap_header(table.headers[index + 1], header_width))
    alignments = ["left" if header in LEFT_ALIGNED_COLUMNS else "right" for header in headers]
    # The headers are passed as a row, since tabulate's header padding would exceed 80 columns.
    text = tabulate(
        [[table.headers[0], *headers], *zip(names, *columns, strict=True)],
        tablefmt="plain",
        colalign=["left", *alignments],
        disable_numparse=True,
        preserve_whitespace=True,
    )
    lines = [line.rstrip() for line in text.split("\n")]
    separator = "-" * max(map(get_display_width, lines))
    if table.footer_rows:
        lines.insert(len(lines) - len(table.footer_rows), separator)
    lines.insert(1 + max(header.count("\n") for header in headers), separator)
    return "\n".join(lines)


def _choose_layout(table: ReportTable, column_indices: range, width: int) -> tuple[str, bool]:
    """Return the widest layout within `width`, or else the narrowest, and whether it fits."""
    layouts = (False, width), (False, 15), (True, 15), (True, MIN_HEADER_WIDTH)
    for is_stacked, header_width in layouts:
        block = _render_block(table, column_indices, is_stacked, header_width)
        if max(map(get_display_width, block.split("\n"))) <= width:
            return block, True
    return block, False


def render_text_table(table: ReportTable, width: int) -> str:
    """Return `table` as text, with its columns split into as few blocks as fit `width`."""
    columns = range(len(table.headers) - 1)
    block_sizes = (math.ceil(len(columns) / count) for count in range(1, len(columns) + 1))
    for block_size in dict.fromkeys(block_sizes):
        blocks = [
            _choose_layout(table, columns[start : start + block_size], width)
            for start in columns[::block_size]
        ]
        if all(fits for _, fits in blocks):
            break
    notes = [
        textwrap.fill(escape_control_characters(note), width, subsequent_indent="  ")
        for note in table.notes
    ]
    parts = [
        textwrap.fill(escape_control_characters(table.title), width),
        *(block for block, _ in blocks),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts))
