"""Report tables as LaTeX that fits an article's page and requires only booktabs."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from itertools import product

from matai.base.text import escape_control_characters
from matai.report.comparison_tables import VERDICT_SYMBOLS, ReportTable, TableRow, TableValue

# At footnote size: the text width of the article class, and the padding of a column.
TEXT_WIDTH_POINTS = 345
COLUMN_PADDING_POINTS = 8
MAX_TABLE_LINES = 50
MAX_HEADER_LENGTH = 9
MAX_TEXT_LENGTH = 22
CHARACTERS_PER_LINE = 75
MAX_NOTE_LINES = 8
# LaTeX limits the number of unprocessed floats.
MAX_PENDING_FLOATS = 12


def _get_greek_name(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"*": "{*}", "±": r"$\pm$", "≤": r"$\le$", "≥": r"$\ge$"}
    | {letter: rf"$\{_get_greek_name(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}
)


def _escape_latex(text: str) -> str:
    return escape_control_characters(text).translate(_ESCAPES)


def _wrap_text(text: str, max_length: int) -> list[str]:
    lines = [""]
    for word in re.findall(r"[^ _=+-]+[ _=+-]*|[ _=+-]+", escape_control_characters(text)):
        for chunk in textwrap.wrap(word, MAX_TEXT_LENGTH, drop_whitespace=False):
            if lines[-1] and len((lines[-1] + chunk).rstrip()) > max_length:
                lines.append("")
            lines[-1] += chunk
    return [line.strip() for line in lines]


def _estimate_character_width(character: str) -> float:
    if character in "MW%@":
        return 8.8
    if character.isupper() or character in "mw±=+<>&#" or character > "~":
        return 7.2
    return 2.8 if character in " .,il" else 4.9


def _estimate_width(text: str) -> float:
    """Return an upper bound in points on the width in Computer Modern, with bold digits."""
    return sum(map(_estimate_character_width, text))


class _LatexCell:
    """A value's LaTeX source, with its estimated width and its line count."""

    def __init__(self, value: TableValue, max_length: int, alignment: str) -> None:
        lines = _wrap_text(value.text, max_length)
        self.line_count = len(lines)
        self.source = r"\\".join(map(_escape_latex, lines))
        self.width = max(map(_estimate_width, lines))
        if value.is_best:
            self.source = rf"\textbf{{{self.source}}}"
        if len(lines) > 1:
            column_spec = f"@{{}}{alignment}@{{}}"
            self.source = rf"\begin{{tabular}}[b]{{{column_spec}}}{self.source}\end{{tabular}}"
        if value.std:
            self.source += rf"{{\scriptsize$\pm${value.std}}}"
            self.width += 0.85 * _estimate_width(f"±{value.std}")
        if value.verdict in VERDICT_SYMBOLS:
            # The symbol overlaps the column padding, so that the numbers stay aligned.
            self.source += rf"\rlap{{$^{{{VERDICT_SYMBOLS[value.verdict]}}}$}}"


def _build_latex_row(row: TableRow) -> list[_LatexCell]:
    name, values = row
    return [
        _LatexCell(TableValue(name), MAX_TEXT_LENGTH, "l"),
        *(_LatexCell(value, MAX_TEXT_LENGTH, "r") for value in values),
    ]


def _partition_evenly(sizes: Sequence[float], capacity: float) -> list[range]:
    """Return the fewest index ranges of equal length whose `sizes` each fit `capacity`."""
    indices = range(len(sizes))
    for part_count in range(1, len(sizes) + 1):
        length = math.ceil(len(sizes) / part_count)
        parts = [indices[start : start + length] for start in indices[::length]]
        if length == 1 or all(sum(sizes[part.start : part.stop]) <= capacity for part in parts):
            return parts
    return []


def _render_notes(notes: list[str]) -> list[str]:
    # A long list of names without spaces may break anywhere.
    words = [
        r"\allowbreak{}".join(map(_escape_latex, textwrap.wrap(word, 30)))
        for word in escape_control_characters(" ".join(notes)).split()
    ]
    return [r"\par\smallskip\raggedright " + " ".join(words) + r"\par"] if words else []


def render_latex(tables: list[ReportTable]) -> str:
    """Return `tables` as LaTeX floats, each split into parts that fit a page."""
    parts = [part for table in tables for part in _render_table_parts(table)]
    for index in range(MAX_PENDING_FLOATS - 1, len(parts), MAX_PENDING_FLOATS):
        parts[index] += "\n\\clearpage"
    return "\n\n".join(parts)


def _render_table_parts(table: ReportTable) -> list[str]:
    header = [_LatexCell(TableValue(text), MAX_HEADER_LENGTH, "r") for text in table.headers]
    body = [_build_latex_row(row) for row in (*table.rows, *table.footer_rows)]
    widths = [
        COLUMN_PADDING_POINTS + max(value.width for value in column)
        for column in zip(header, *body, strict=True)
    ]
    heights = [max(value.line_count for value in row) for row in body]
    max_body_lines = MAX_TABLE_LINES - max(value.line_count for value in header)
    note_line_count = len(" ".join(table.notes)) // CHARACTERS_PER_LINE + 1
    has_inline_notes = note_line_count <= MAX_NOTE_LINES
    if has_inline_notes:
        max_body_lines -= note_line_count
    blocks = list(
        product(
            _partition_evenly(widths[1:], TEXT_WIDTH_POINTS - widths[0]),
            _partition_evenly(heights, max_body_lines),
        )
    )
    label = "-".join(re.findall("[a-z0-9]+", table.title.lower()))
    footer_index = len(table.rows)
    parts = []
    for number, (value_indices, row_indices) in enumerate(blocks, 1):
        column_indices = [0, *(index + 1 for index in value_indices)]
        rows = [header, *(body[index] for index in row_indices)]
        lines = [" & ".join(row[index].source for index in column_indices) + r" \\" for row in rows]
        if footer_index in row_indices[1:]:
            lines.insert(1 + row_indices.index(footer_index), r"\midrule")
        suffix = f" (part {number} of {len(blocks)})" if len(blocks) > 1 else ""
        caption = rf"\caption{{{_escape_latex(table.title)}{suffix}.}}"
        if number == 1:
            caption += rf"\label{{tab:{label}}}"
        source_lines = [
            r"\begin{table}[tbp]",
            caption,
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\smallskip",
            rf"\begin{{tabular}}{{l{'r' * len(value_indices)}}}",
            *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
            r"\end{tabular}",
        ]
        if has_inline_notes and number == len(blocks):
            source_lines += _render_notes(table.notes)
        parts.append("\n".join([*source_lines, r"\end{table}"]))
    if not has_inline_notes:
        # Long notes follow as a paragraph, which can break across pages.
        parts += [rf"{{\footnotesize{paragraph}}}" for paragraph in _render_notes(table.notes)]
    return parts
