"""Reading Excel and Parquet files, which requires the `formats` extra."""

import importlib
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from itertools import islice
from string import ascii_uppercase, digits
from typing import Any

import numpy as np

from matai.base.errors import DataError, MataiError, quote_text, suggest_name
from matai.base.user_warnings import log_warning
from matai.columns.conversion import apply_column_types
from matai.columns.limits import check_decompressed_size, check_shape
from matai.columns.schema import normalize_name, rename_duplicates
from matai.columns.table import Table
from matai.io.grid import SAMPLE_ROWS, NumberCell, NumberedRow
from matai.io.options import FileContents, ReadOptions
from matai.io.orange import read_sheet

_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A formula with no value after it. One whose value is empty text has t="str".
_UNCALCULATED_FORMULA = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_FORMULA_VALUE = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f(?:[^>]*/>|[^<]*</f>)<v>([^<]*)</v>')
_RECALCULATION_FLAG = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


def require_extra(module: str) -> Any:
    """Import and return `module`, or raise `DataError` that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise DataError(
            f"This format needs {module.partition('.')[0]}. Install matai's [formats] extra."
        ) from None


@contextmanager
def _translate_read_errors(format_name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except MataiError, MemoryError:
        raise
    except Exception as error:
        raise DataError(
            f"This is not a readable {format_name} file ({error}). "
            "Save it again, without a password, or correct its file extension."
        ) from None


def read_excel(contents: bytes, options: ReadOptions) -> FileContents:
    """Return the selected worksheet of the Excel file `contents`, read with `options`."""
    openpyxl = require_extra("openpyxl")
    with _translate_read_errors("Excel"), zipfile.ZipFile(io.BytesIO(contents)) as archive:
        check_decompressed_size(sum(entry.file_size for entry in archive.infolist()))
        workbook = openpyxl.load_workbook(io.BytesIO(contents), read_only=True, data_only=True)
        worksheet = _select_sheet(workbook, options.sheet)
        # openpyxl's read-only mode reports neither merged cells nor formulas.
        markup = archive.read(worksheet._worksheet_path)
        merged_ranges = [
            openpyxl.utils.range_boundaries(reference.decode())
            for reference in _MERGED_RANGE.findall(markup)
        ]
        empty_formulas = [cell.decode() for cell in _UNCALCULATED_FORMULA.findall(markup)]
        formulas = _find_placeholder_formulas(archive, markup)
        if not options.expected_columns and (empty_formulas or formulas):
            raise _create_formula_error((empty_formulas or formulas)[0])
        result = read_sheet(_fill_merged_cells(_iter_sheet_rows(worksheet), merged_ranges), options)
        if any(np.isnan(column.values).any() for column in result.table.columns):
            formulas += empty_formulas
        if formulas:
            _reject_required_formulas(worksheet, formulas, result.table)
        return result


def _find_placeholder_formulas(archive: zipfile.ZipFile, markup: bytes) -> list[str]:
    """Return the first formula cell of each column whose cached results are all placeholders.

    XlsxWriter stores 0 as every result, and flags the workbook for recalculation.
    """
    workbook_paths = [path for path in archive.namelist() if path.endswith("workbook.xml")]
    if not any(_RECALCULATION_FLAG.search(archive.read(path)) for path in workbook_paths):
        return []
    first_rows: dict[bytes, bytes] = {}
    calculated_columns = set()
    for column, row, value in _FORMULA_VALUE.findall(markup):
        first_rows.setdefault(column, row)
        if value != b"0":
            calculated_columns.add(column)
    return [
        (column + row).decode()
        for column, row in first_rows.items()
        if column not in calculated_columns
    ]


def _create_formula_error(cell: str) -> DataError:
    return DataError(
        f"The formula in cell {cell} has never been calculated, so it has no value. "
        "Open the workbook in a spreadsheet program, and save it.",
        line=int(cell.lstrip(ascii_uppercase)),
    )


def _reject_required_formulas(worksheet: Any, formulas: list[str], table: Table) -> None:
    from openpyxl.utils import get_column_letter

    keys = set(map(normalize_name, table.names))
    column_letters = {
        get_column_letter(column_number)
        for _, cells in islice(_iter_sheet_rows(worksheet), SAMPLE_ROWS)
        for column_number, cell in enumerate(cells, 1)
        if normalize_name(cell) in keys
    }
    for cell in formulas:
        if not column_letters or cell.rstrip(digits) in column_letters:
            raise _create_formula_error(cell)


def _fill_merged_cells(
    rows: Iterator[NumberedRow], merged_ranges: list[tuple[int, int, int, int]]
) -> Iterator[NumberedRow]:
    """Yield `rows` with each vertically merged value repeated in every row of its range.

    A horizontal merge is a heading, and is not repeated.
    """
    ranges_by_first_row = defaultdict(list)
    for column_number, first_row, _, last_row in merged_ranges:
        ranges_by_first_row[first_row].append((column_number - 1, last_row))
    # The value and last row of each range that covers the current row, by column index.
    open_ranges: dict[int, tuple[str, int]] = {}
    for row_number, cells in rows:
        open_ranges = {
            index: (value, last_row)
            for index, (value, last_row) in open_ranges.items()
            if last_row >= row_number
        }
        if any(cells):
            for index, (value, _) in open_ranges.items():
                cells += [""] * (index + 1 - len(cells))
                cells[index] = value
        for index, last_row in ranges_by_first_row.pop(row_number, ()):
            if index < len(cells):
                open_ranges[index] = cells[index], last_row
        yield row_number, cells


def _select_sheet(workbook: Any, name: str | None) -> Any:
    if name is not None:
        if name not in workbook.sheetnames:
            raise DataError(
                f"There is no sheet {quote_text(name)}. {suggest_name(name, workbook.sheetnames)}"
            )
        return workbook[name]
    visible_worksheets = [
        worksheet for worksheet in workbook.worksheets if worksheet.sheet_state == "visible"
    ]
    candidates = [
        worksheet
        for worksheet in visible_worksheets
        if any(sum(map(bool, row)) > 1 for _, row in _iter_sheet_rows(worksheet))
    ]
    if len(candidates) > 1:
        log_warning(
            f"Reading the sheet {quote_text(candidates[0].title)}. Choose another with `sheet`: "
            f"{', '.join(quote_text(worksheet.title) for worksheet in candidates[1:])}."
        )
    return (candidates or workbook.worksheets)[0]


def _iter_sheet_rows(worksheet: Any) -> Iterator[NumberedRow]:
    # Some programs record wrong worksheet dimensions, which would truncate the rows.
    worksheet.reset_dimensions()
    for row_number, cells in enumerate(worksheet.iter_rows(values_only=True), 1):
        yield row_number, [_format_cell(cell) for cell in cells]


def _format_cell(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float | time | timedelta):
        return NumberCell(cell)
    if cell is None:
        return ""
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def read_parquet(contents: bytes, options: ReadOptions) -> FileContents:
    """Return the table in the Parquet file `contents`, read with `options`."""
    from matai.columns.frames import as_pandas, build_table_from_frame, read_frame

    parquet = require_extra("pyarrow.parquet")
    with _translate_read_errors("Parquet"):
        file = parquet.ParquetFile(io.BytesIO(contents))
        metadata = file.metadata
        check_shape(metadata.num_rows, metadata.num_columns)
        check_decompressed_size(
            sum(
                metadata.row_group(index).total_byte_size
                for index in range(metadata.num_row_groups)
            )
        )
        frame = as_pandas(file.read())
        frame = frame.reset_index() if any(frame.index.names) else frame
        if options.expected_columns:
            names = rename_duplicates(
                list(map(str, frame.columns)), options.expected_columns.attributes
            )
            matches = options.expected_columns.match_names(names)
            frame = frame.iloc[:, list(matches)].set_axis(
                [attribute.name for attribute in matches.values()], axis=1
            )
            return FileContents(
                apply_column_types(build_table_from_frame(frame), options.types, options.missing)
            )
        return FileContents(read_frame(frame, options.types, options.missing, options.ignore))
