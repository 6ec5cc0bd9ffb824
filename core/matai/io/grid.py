"""Converting rows of text cells to a table, skipping titles, empty rows and empty margins."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain, islice

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import DataError
from matai.base.text import format_count, unescape_csv_text
from matai.base.user_warnings import log_warning
from matai.columns.column import Column
from matai.columns.conversion import parse_column_types
from matai.columns.limits import check_shape
from matai.columns.parsing import infer_decimal_mark
from matai.columns.schema import (
    Attribute,
    find_column,
    find_duplicates,
    get_positional_names,
    normalize_name,
    rename_duplicates,
)
from matai.columns.table import Table
from matai.columns.type_inference import (
    DURATION_TYPE,
    STRING_DTYPE,
    UNKNOWN_TYPE,
    ColumnParser,
    ColumnType,
    has_integer_codes,
)
from matai.io import layout
from matai.io.decimal_mark import resolve_ambiguous_points
from matai.io.options import ExpectedColumns, ReadOptions

NumberedRow = tuple[int, list[str]]

SAMPLE_ROWS = 200
BLOCK_CELLS = 200_000


class NumberCell(str):
    """A worksheet's number, time or duration, which is independent of the decimal mark."""


@dataclass(frozen=True)
class Grid:
    """The text `cells[row, column]` of a file. `numeric_mask` marks a worksheet's numbers."""

    names: list[str]
    has_header: bool
    line_numbers: Array
    cells: Array
    numeric_mask: Array
    separator: str
    duplicate_names: frozenset[str] = frozenset()

    def take(self, rows: Array) -> Grid:
        return replace(
            self,
            line_numbers=self.line_numbers[rows],
            cells=self.cells[rows],
            numeric_mask=self.numeric_mask[rows],
        )


def find_grid(
    rows: Iterable[NumberedRow],
    options: ReadOptions,
    separator: str = "",
    default_has_header: bool = True,
) -> Grid:
    """Return the header and data cells in `rows`, read with `options`.

    `separator` is empty for a worksheet, whose rows need not be padded. `default_has_header`
    applies if header detection is inconclusive.
    """
    empty_rows: list[NumberedRow] = []
    nonempty_rows = _iter_nonempty_rows(rows, empty_rows if options.expected_columns else None)
    sample = list(islice(nonempty_rows, SAMPLE_ROWS))
    if not sample:
        raise DataError("The file is empty. It needs a row of column names, then the data.")
    check_shape(0, max(len(cells) for _, cells in sample), sample[0][0])
    attributes = options.expected_columns.attributes if options.expected_columns else ()
    missing = set(options.missing)
    categories: set[str] = set()
    for attribute in attributes:
        missing.update(attribute.notation.missing_codes)
        categories.update(attribute.labels)
    has_header = _drop_title_rows(sample, options, missing, bool(separator), default_has_header)
    widths = Counter(len(cells) for _, cells in sample[::-1])
    column_count = widths.most_common(1)[0][0] if separator else max(widths)

    header_line = sample[0][0]
    names = [""] * column_count
    if has_header:
        names = [unescape_csv_text(name.strip()) for name in sample.pop(0)[1]]
        if not separator:
            names += [""] * (column_count - len(names))
        elif layout.has_row_names(names, [cells for _, cells in sample]):
            names.insert(0, "")
        if layout.is_units_row([cells for _, cells in sample], missing):
            log_warning(f"Skipped line {sample.pop(0)[0]}, which looks like the columns' units.")
    grid = _build_grid(chain(sample, nonempty_rows), names, has_header, header_line, separator)
    grid = _drop_header_and_total_rows(grid, categories)
    duplicate_names = find_duplicates(grid.names)
    grid = replace(
        grid, names=rename_duplicates(grid.names, attributes), duplicate_names=duplicate_names
    )
    if not options.expected_columns:
        return grid
    if not has_header:
        positional_names = get_positional_names(
            attributes, options.expected_columns.target, len(grid.names)
        )
        if positional_names:
            grid = replace(grid, names=positional_names)
    return _with_empty_rows(grid, empty_rows, header_line if has_header else header_line - 1)


def _iter_nonempty_rows(
    rows: Iterable[NumberedRow], empty_rows: list[NumberedRow] | None
) -> Iterator[NumberedRow]:
    for row in rows:
        if any(map(str.strip, row[1])):
            yield row
        elif empty_rows is not None:
            empty_rows.append(row)


def _drop_title_rows(
    sample: list[NumberedRow],
    options: ReadOptions,
    missing: set[str],
    is_padded: bool,
    default_has_header: bool,
) -> bool:
    """Remove title rows from `sample`, and return whether its first remaining row is a header."""
    texts = [cells for _, cells in sample]
    expected = options.expected_columns
    has_header = options.header
    title_count = find_header_row(texts, expected) if expected and has_header is not False else None
    if title_count is not None:
        has_header = True
    elif expected and expected.target.notation.column_count:
        min_cell_count = expected.target.notation.column_count - 1
        title_count = next(
            (index for index, cells in enumerate(texts) if len(cells) >= min_cell_count), 0
        )
        has_header = bool(has_header)
    else:
        title_count = layout.count_title_rows(texts, is_padded)
    if title_count:
        log_warning(
            f"Skipped {format_count(title_count, 'title row')} above line {sample[title_count][0]}."
        )
        del sample[:title_count]
    if has_header is None:
        has_header = layout.is_header(texts[title_count:], missing, default_has_header)
        if has_header != default_has_header:
            description = (
                "the columns' names" if has_header else "data, so columns are named by position"
            )
            hint = f"Set `header: {str(not has_header).lower()}` if it is not."
            log_warning(f"Line {sample[0][0]} looks like {description}. {hint}")
    return has_header


def find_header_row(sample: list[list[str]], expected: ExpectedColumns) -> int | None:
    """Return the index of the row of `sample` with the most `expected` column names.

    Return None if no row has at least half of them.
    """
    keys = {normalize_name(attribute.name) for attribute in expected.attributes}
    best_index = None
    best_count = len(keys) / 2 - 0.25
    for index, cells in enumerate(sample):
        match_count = len(
            keys.intersection(normalize_name(unescape_csv_text(cell)) for cell in cells)
        )
        if match_count > max(best_count, 0):
            best_index = index
            best_count = match_count
        if match_count == len(keys):
            break
    return best_index


def _build_grid(
    rows: Iterator[NumberedRow],
    names: list[str],
    has_header: bool,
    header_line: int,
    separator: str,
) -> Grid:
    column_count = len(names)
    min_cell_count = max(
        (index + 1 for index, name in enumerate(names) if name), default=column_count
    )
    line_numbers: list[int] = []
    blocks = [np.empty((0, column_count), STRING_DTYPE)]
    mask_blocks = [np.empty((0, column_count), bool)]
    while block := list(islice(rows, BLOCK_CELLS // column_count + 1)):
        for line, cells in block:
            if len(cells) == column_count:
                continue
            if (separator and len(cells) < min_cell_count) or layout.count_nonempty(
                cells[column_count:]
            ):
                raise DataError(
                    f"The row has {format_count(len(cells), 'cell')}, but line {header_line} has "
                    f"{column_count}. Give every row a cell for each column, quote cells that "
                    "hold the separator, and remove notes from the table.",
                    line=line,
                )
            cells[:] = (cells + [""] * column_count)[:column_count]
        line_numbers += [line for line, _ in block]
        check_shape(len(line_numbers), column_count, line_numbers[-1])
        blocks.append(np.strings.strip(np.array([cells for _, cells in block], STRING_DTYPE)))
        mask_blocks.append(
            np.zeros((len(block), column_count), bool)
            if separator
            else np.array([[type(cell) is NumberCell for cell in cells] for _, cells in block])
        )
    matrix = np.concatenate(blocks)
    numeric_mask = np.concatenate(mask_blocks)
    used_indices = [
        index for index, name in enumerate(names) if name or (matrix[:, index] != "").any()
    ]
    if not has_header and separator:
        # An empty column between others keeps its position.
        used_indices = list(range(max(used_indices) + 1))
    if len(used_indices) < column_count:
        matrix = matrix[:, used_indices]
        numeric_mask = numeric_mask[:, used_indices]
    name_prefix = "unnamed" if has_header else "column"
    names = [
        names[index] or f"{name_prefix}{number}" for number, index in enumerate(used_indices, 1)
    ]
    return Grid(
        names, has_header, np.array(line_numbers, np.int64), matrix, numeric_mask, separator
    )


def _drop_header_and_total_rows(grid: Grid, categories: set[str]) -> Grid:
    if grid.has_header and not categories >= set(grid.names):
        candidates = np.flatnonzero(grid.cells[:, 0] == grid.names[0])
        if candidates.size:
            is_header = (grid.cells[candidates] == np.array(grid.names, STRING_DTYPE)).all(axis=1)
            grid = grid.take(np.delete(np.arange(len(grid.line_numbers)), candidates[is_header]))
    has_totals = (
        len(grid.line_numbers) > 2 and len(grid.names) > 1 and layout.is_totals_row(grid.cells)
    )
    if has_totals and next(filter(None, grid.cells[-1].tolist())) not in categories:
        log_warning(f"Skipped line {grid.line_numbers[-1]}, which looks like a row of totals.")
        grid = grid.take(np.arange(len(grid.line_numbers) - 1))
    return grid


def _with_empty_rows(grid: Grid, empty_rows: list[NumberedRow], header_line: int) -> Grid:
    """Return `grid` with its rows of empty cells restored, since each needs a prediction."""
    last_line = max(grid.line_numbers.tolist(), default=header_line)
    column_count = len(grid.names)
    delimited_lines = [
        line
        for line, cells in empty_rows
        if len(cells) > 1 or (cells == [""] and column_count == 1)
    ]
    interior_lines = [line for line in delimited_lines if header_line < line < last_line]
    blank_lines = [
        line for line, cells in empty_rows if not cells and header_line < line < last_line
    ]
    # With one column, a blank line is an empty cell, unless the file is double-spaced.
    if not grid.separator or (column_count == 1 and len(blank_lines) < len(grid.line_numbers) - 1):
        interior_lines += blank_lines
    trailing_lines = [line for line in delimited_lines if line > last_line]
    if len(trailing_lines) > 1 and len(grid.line_numbers):
        log_warning(
            f"Skipped {format_count(len(trailing_lines), 'empty row')} below line {last_line}."
        )
        trailing_lines = []
    added_count = len(interior_lines) + len(trailing_lines)
    if not added_count:
        return grid
    first_line = min(interior_lines + trailing_lines)
    log_warning(
        f"{format_count(added_count, 'row')} with no values, first at line {first_line}, still "
        "predicted."
    )
    line_numbers = np.append(grid.line_numbers, interior_lines + trailing_lines)
    cells = np.concatenate([grid.cells, np.full((added_count, column_count), "", STRING_DTYPE)])
    numeric_mask = np.concatenate([grid.numeric_mask, np.zeros((added_count, column_count), bool)])
    return replace(grid, line_numbers=line_numbers, cells=cells, numeric_mask=numeric_mask).take(
        np.argsort(line_numbers, kind="stable")
    )


def build_table_from_grid(
    grid: Grid, options: ReadOptions, declared_types: dict[int, ColumnType] | None = None
) -> Table:
    """Return `grid` parsed with `options`. `declared_types` are the file's own, by column index."""
    expected = options.expected_columns
    names = grid.names
    attributes = expected.match_names(names) if expected else dict(enumerate(map(Attribute, names)))
    if expected and expected.verbatim_names:
        return Table(
            _build_verbatim_column(attribute, grid.cells[:, index])
            for index, attribute in attributes.items()
        )
    types = parse_column_types(names, options.types)
    ignored_indices = {find_column(names, column) for column in options.ignore}
    numeric_indices = [
        index for index, attribute in attributes.items() if attribute.kind == "numeric"
    ]
    sample = np.where(grid.numeric_mask[:SAMPLE_ROWS], "", grid.cells[:SAMPLE_ROWS])[
        :, numeric_indices
    ]
    decimal_mark = options.decimal or infer_decimal_mark(sample.ravel().tolist())
    if decimal_mark is None:
        candidates = {
            names[index]: grid.cells[:, index]
            for index in numeric_indices
            if index not in ignored_indices
            and types.get(index, (declared_types or {}).get(index, UNKNOWN_TYPE)).kind
            in (None, "numeric")
            and attributes[index].notation.decimal_mark == "."
            and not attributes[index].notation.has_thousands_separator
        }
        decimal_mark = resolve_ambiguous_points(
            candidates, grid.line_numbers, grid.separator, options
        )
    parser = ColumnParser(options.missing, decimal_mark, grid.separator, grid.line_numbers)
    columns = []
    for index, attribute in attributes.items():
        default_type = (declared_types or {}).get(index, UNKNOWN_TYPE)
        if expected:
            kind = "string" if attribute.notation.is_empty else attribute.kind
            default_type = ColumnType(kind, attribute.notation)
        column_type = types.get(index, default_type)
        column_type = replace(
            column_type,
            notation=replace(
                column_type.notation, missing_codes=default_type.notation.missing_codes
            ),
        )
        if expected and attribute.kind == "date":
            max_epoch_day = attribute.notation.max_epoch_day
            column_type = replace(
                column_type, notation=replace(column_type.notation, max_epoch_day=max_epoch_day)
            )
        column = _parse_column(parser, grid, index, column_type, index in ignored_indices)
        if names[index] in grid.duplicate_names:
            column = column.replace_notation(has_duplicate=True)
        column = column.replace_attribute(name=attribute.name, has_explicit_type=index in types)
        if not grid.has_header:
            column = column.replace_notation(column_number=index + 1, column_count=len(names))
        columns.append(column)
    return Table(columns, len(grid.line_numbers))


def _parse_column(
    parser: ColumnParser, grid: Grid, index: int, column_type: ColumnType, lenient: bool
) -> Column:
    name = grid.names[index]
    cells = grid.cells[:, index]
    numeric_mask = grid.numeric_mask[:, index]
    if numeric_mask.any() and column_type.kind in (None, "numeric"):
        if column_type.kind is None and has_integer_codes(cells, parser.missing_codes):
            return parser.parse_column(name, cells, column_type, lenient)
        if (np.strings.find(cells[numeric_mask], ":") >= 0).any():
            notation = replace(column_type.notation, is_duration=True)
            return parser.parse_column(
                name, cells, replace(DURATION_TYPE, notation=notation), lenient
            )
        if (numeric_mask | (cells == "")).all():
            numeric_type = ColumnType(
                "numeric",
                replace(column_type.notation, decimal_mark=".", has_thousands_separator=False),
            )
            return replace(parser, decimal_mark=".").parse_column(name, cells, numeric_type)
        normalized_cells = cells.copy()
        normalized_cells[numeric_mask] = [
            _to_exponent_notation(text) for text in cells[numeric_mask].tolist()
        ]
        column = parser.parse_column(name, normalized_cells, column_type, lenient)
        if not column.attribute.has_labels:
            return column
        column_type = replace(column_type, kind="nominal")
    return parser.parse_column(name, cells, column_type, lenient)


def _to_exponent_notation(text: str) -> str:
    """Return `text` without a decimal mark: 1.234 becomes 1234e-3."""
    sign, digits, exponent = Decimal(text).as_tuple()
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"


def _build_verbatim_column(attribute: Attribute, cells: Array) -> Column:
    texts, codes = np.unique(cells, return_inverse=True)
    return Column(replace(attribute, labels=tuple(map(unescape_csv_text, texts.tolist()))), codes)
