"""Splitting delimited text, such as CSV and TSV, into fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from matai.base.errors import DataError, quote_text
from matai.io.grid import SAMPLE_ROWS, Grid, NumberedRow, find_grid, find_header_row
from matai.io.options import ExpectedColumns, ReadOptions

SEPARATORS = ("\t", ";", ",", "|")
MAX_FIELD_LENGTH = 1 << 24

_LINE = re.compile(r"[^\n]*+\n|[^\n]++")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_SPACE_SEPARATED_FIELD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')


def read_delimited_grid(
    text: str, options: ReadOptions, spaces_separate: bool, default_has_header: bool = True
) -> Grid:
    """Return the grid in `text`, read with `options`.

    Whitespace is a candidate separator if `spaces_separate`. `default_has_header` applies if header
    detection is inconclusive.
    """
    text, separator = resolve_separator(text, options, spaces_separate)
    return find_grid(iter_delimited_rows(text, separator), options, separator, default_has_header)


def resolve_separator(text: str, options: ReadOptions, spaces_separate: bool) -> tuple[str, str]:
    """Return `text` without any `sep=` hint, and its separator."""
    separator = {"tab": "\t", "\\t": "\t"}.get(options.separator or "", options.separator)
    if hint := _EXCEL_HINT.match(text):
        separator = separator or hint[1]
        text = text[hint.end() - 1 :]
    if (
        not separator
        and options.expected_columns
        and _has_one_column(text, options.expected_columns)
    ):
        # In a single column, any comma is a decimal mark.
        separator = "\t"
    separator = separator or _infer_separator(text, spaces_separate)
    if len(separator) != 1 or separator in '"\n\r':
        raise DataError(f"{quote_text(separator)} cannot separate cells. Give one character.")
    return text, separator


def _has_one_column(text: str, expected: ExpectedColumns) -> bool:
    lines = [[match[0].strip().strip('"')] for match in islice(_LINE.finditer(text), SAMPLE_ROWS)]
    return len(expected.attributes) == 1 and find_header_row(lines, expected) is not None


def iter_delimited_rows(text: str, separator: str, strict: bool = True) -> Iterator[NumberedRow]:
    """Yield the line number and fields of each row of `text`, split on `separator`.

    If `strict`, malformed quoting raises `DataError`.
    """
    lines = (match[0] for match in _LINE.finditer(text))
    if separator == " ":
        for line_number, line in enumerate(lines, 1):
            yield (
                line_number,
                [quoted or unquoted for quoted, unquoted in _SPACE_SEPARATED_FIELD.findall(line)],
            )
        return
    csv.field_size_limit(max(MAX_FIELD_LENGTH, csv.field_size_limit()))
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_NONE if _has_literal_quotes(text, separator) else csv.QUOTE_MINIMAL,
    )
    line_number = 1
    try:
        for fields in reader:
            yield line_number, fields
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"A quoted cell is malformed ({error}). Close its quote just before the next "
            'separator, and write a quote inside it as "".',
            line=line_number,
        ) from None


def _has_literal_quotes(text: str, separator: str) -> bool:
    """Return whether quotation marks are data, as in TSV that was written without CSV quoting."""
    if separator not in "\t|" or '"' not in text or separator not in text:
        return False
    first_line = text.lstrip("\n").partition("\n")[0]
    if separator not in first_line and first_line.startswith('"'):
        return False
    if all(re.fullmatch(r'".*"', name) for name in first_line.split(separator)):
        return False
    lines = (match[0] for match in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        row_count = sum(1 for _ in reader)
    except csv.Error:
        return True
    if row_count == reader.line_num:
        return False
    # Two unrelated quotes can enclose several rows. Then each physical line is a complete row.
    separator_counts = {line.count(separator) for line in text.split("\n") if line}
    return len(separator_counts) == 1


def _infer_separator(text: str, spaces_separate: bool) -> str:
    """Return the separator that gives most rows the same field count.

    Commas lose ties with tabs and semicolons, because they may be decimal marks.
    """

    def count_consistent_rows(separator: str) -> int:
        rows = islice(
            iter_delimited_rows(text[:MAX_FIELD_LENGTH], separator, strict=False), SAMPLE_ROWS
        )
        widths = Counter(len(fields) for _, fields in rows if len(fields) > 1)
        return max(widths.values(), default=0)

    scores = {separator: count_consistent_rows(separator) for separator in SEPARATORS}
    if spaces_separate and count_consistent_rows(" ") > max(scores.values()):
        return " "
    if spaces_separate and max(scores, key=scores.__getitem__) == "\t":
        return " " if count_consistent_rows(" ") >= scores["\t"] else "\t"
    # A title or a ragged row may lower the score of the true separator.
    min_score = max(1, 0.8 * max(scores.values()))
    return next((separator for separator in SEPARATORS if scores[separator] >= min_score), ",")
