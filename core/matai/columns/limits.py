"""Limits on the size of input data."""

from matai.base.errors import DataError

MAX_COLUMNS = 200_000
MAX_VALUE_COUNT = 500_000_000
MAX_FILE_BYTES = 2 * 1024**3
MAX_DECOMPRESSED_BYTES = 1024**3


def check_shape(row_count: int, column_count: int, line: int | None = None) -> None:
    """Raise `DataError` at `line` if a dense `row_count` by `column_count` table is too large."""
    if column_count > MAX_COLUMNS:
        raise DataError(
            f"There are more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Select the columns that matter first.",
            line=line,
        )
    if row_count * column_count > MAX_VALUE_COUNT:
        raise DataError(
            f"{row_count:,} rows by {column_count:,} columns exceeds the limit of "
            f"{MAX_VALUE_COUNT:,} cells, zeros included. Use fewer rows or columns, or keep the "
            "data sparse.",
            line=line,
        )


def check_nonzero_count(value_count: int, column_count: int, line: int | None = None) -> None:
    """Raise `DataError` at `line` if a sparse `value_count` or `column_count` is too large."""
    check_shape(0, column_count, line)
    if value_count > MAX_VALUE_COUNT:
        raise DataError(
            f"{value_count:,} nonzero values exceed the limit of {MAX_VALUE_COUNT:,}. Use fewer "
            "rows.",
            line=line,
        )


def check_decompressed_size(size: int) -> None:
    """Raise `DataError` if the decompressed `size`, in bytes, exceeds the limit."""
    if size > MAX_DECOMPRESSED_BYTES:
        raise DataError(
            f"The file unpacks to more than {MAX_DECOMPRESSED_BYTES >> 30} GiB, which is the "
            "limit. Use a part of it, or save it uncompressed."
        )


def check_expanded_size(case_count: float, column_count: int) -> None:
    """Raise `DataError` if expanding counts to `case_count` rows of `column_count` is too large."""
    if case_count * column_count > MAX_VALUE_COUNT:
        raise DataError(
            f"The counts add up to {case_count:,.0f} cases, which exceeds the limit of "
            f"{MAX_VALUE_COUNT:,} cells. Divide them by a common factor, or use them as `weight`."
        )
