"""Reading LIBSVM files: each row is the target, then index:value for each nonzero value."""

import io
import re

import numpy as np

from matai.base.errors import DataError
from matai.columns.categories import build_categorical_column
from matai.columns.column import Column
from matai.columns.conversion import apply_column_types
from matai.columns.limits import MAX_COLUMNS, check_nonzero_count
from matai.columns.schema import Attribute
from matai.columns.sparse import build_columns_from_sparse
from matai.columns.table import Table
from matai.data.roles import Roles
from matai.io.options import FileContents, ReadOptions

TARGET_NAME = "target"
QUERY_ID_NAME = "qid"

_NUMBER = r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_ROW = re.compile(rf"{_NUMBER}(?:[ \t]++(?:qid|\d++):(?:{_NUMBER}|nan))*+\s*+", re.IGNORECASE)
_QUERY_ID = re.compile(r"\S+\s+qid:(\S+)")
# "1 12:30" is more likely a number and a time of day.
_TIME_OF_DAY_ROW = re.compile(r"\S+(\s+\d\d?:\d\d)?")


def _list_data_lines(text: str) -> list[tuple[int, str]]:
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if line]


def is_libsvm_text(text: str) -> bool:
    """Return whether the first rows of `text` are in LIBSVM format."""
    prefix = text[:1_000_000]
    rows = [
        row
        for _, row in _list_data_lines(prefix if prefix == text else prefix.rpartition("\n")[0])[
            :20
        ]
    ]
    return all(map(_ROW.fullmatch, rows)) and not all(map(_TIME_OF_DAY_ROW.fullmatch, rows))


def read_libsvm(text: str, options: ReadOptions) -> FileContents:
    """Return the contents of the LIBSVM `text`, read with `options`."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, targets = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise DataError(
            f"This is not a LIBSVM row ({error}). Write one target, then index:value pairs with "
            "ascending indices.",
            line=next(
                (
                    line_number
                    for line_number, row in _list_data_lines(text)
                    if not _is_valid_row(row)
                ),
                None,
            ),
        ) from None
    column_count = matrix.shape[1]
    first_index = 0 if (matrix.indices == 0).any() else 1
    check_nonzero_count(matrix.nnz, column_count)
    if options.expected_columns:
        # A column that occurs in no row is all zeros.
        first_index = 0
        for attribute in options.expected_columns.attributes:
            if match := re.fullmatch(r"x(\d{1,6})", attribute.name):
                column_count = max(column_count, int(match[1]) + 1)
        matrix.resize(len(targets), column_count)
    columns = build_columns_from_sparse(
        [Attribute(f"x{index}") for index in range(first_index, column_count)],
        matrix[:, first_index:],
    )
    table = Table([*columns, *_read_query_ids(text), Column(Attribute(TARGET_NAME), targets)])
    if options.expected_columns:
        table = table.select(options.expected_columns.match_names(table.names))
    roles = Roles(
        declared_targets=[TARGET_NAME], has_declared_types=False, declared_group=QUERY_ID_NAME
    )
    return FileContents(apply_column_types(table, options.types, options.missing), roles)


def _read_query_ids(text: str) -> list[Column]:
    """Return the column of `qid` values, or no column if there are fewer than two queries."""
    if f"{QUERY_ID_NAME}:" not in text:
        return []
    matches = (_QUERY_ID.match(row) for _, row in _list_data_lines(text))
    query_ids = [match[1] if match else None for match in matches]
    codes = {query_id: code for code, query_id in enumerate(dict.fromkeys(query_ids))}
    if len(codes) < 2:
        return []
    values = np.array([codes[query_id] for query_id in query_ids], np.float64)
    return [build_categorical_column(QUERY_ID_NAME, list(codes), values)]


def _is_valid_row(row: str) -> bool:
    indices = [int(index) for index in re.findall(r"\s(\d{1,18}):", row)]
    is_ascending = indices == sorted(set(indices)) and max(indices, default=0) <= MAX_COLUMNS
    return is_ascending and _ROW.fullmatch(row) is not None
