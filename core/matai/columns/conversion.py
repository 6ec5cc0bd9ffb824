"""Converting a column's type, and encoding it with another attribute's categories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, format_names, quote_text
from matai.base.user_warnings import log_warning
from matai.columns.categories import encode_categories, parse_float_or_nan, remap_codes
from matai.columns.column import Column, SparseColumn
from matai.columns.parsing import MISSING_TOKENS, infer_decimal_mark, parse_missing_codes
from matai.columns.schema import Attribute, find_column
from matai.columns.table import Table
from matai.columns.type_inference import ColumnParser, ColumnType, is_missing_code

# As epoch milliseconds this is 1973. Smaller numbers are more likely 20220120, or seconds.
MIN_EPOCH_MILLISECONDS = 1e11
MAX_REPORTED_CATEGORIES = 3


def convert_column(column: Column, column_type: ColumnType) -> Column:
    """Return `column` converted to `column_type`, whose notation is used to parse text."""
    attribute = column.attribute
    values = column.values
    kind = column_type.kind
    if kind in (None, attribute.kind):
        return column
    if kind in ("nominal", "string"):
        if attribute.has_labels:
            return column.replace_attribute(kind=kind)
        levels, codes = np.unique(values + 0.0, return_inverse=True)
        categories = tuple(attribute.format_value(level) for level in levels[~np.isnan(levels)])
        categorical = replace(
            attribute, kind=kind, labels=categories, undeclared_count=len(categories)
        )
        return Column(categorical, np.where(np.isnan(values), np.nan, codes))
    if not attribute.has_labels:
        has_small_values = (np.abs(values) < MIN_EPOCH_MILLISECONDS).any()
        if kind == "numeric" or not (has_small_values or column_type.notation.date_pattern):
            return column.replace_attribute(kind=kind).replace_notation(
                max_epoch_day=column_type.notation.max_epoch_day
            )
        column = convert_column(column, ColumnType("string"))
    used_codes, codes = np.unique(np.nan_to_num(column.values, nan=-1), return_inverse=True)
    texts = [
        column.attribute.format_value(code).strip() if code >= 0 else "" for code in used_codes
    ]
    parser = ColumnParser(decimal_mark=infer_decimal_mark(texts))
    return parser.parse_factorized(attribute.name, texts, codes, column_type)


def mask_missing_codes(column: Column, missing: Sequence[str]) -> Column:
    """Return `column` with NaN for each value that matches one of the codes `missing`."""
    if not missing:
        return column
    if isinstance(column, SparseColumn) and column.attribute.kind == "numeric":
        codes = parse_missing_codes(missing)
        return column.map_values(
            column.attribute, lambda values: np.where(np.isin(values, codes), np.nan, values)
        )
    attribute = column.attribute
    values = column.values
    if not attribute.has_labels:
        missing_mask = np.isin(values, parse_missing_codes(missing))
        if attribute.kind == "date":
            missing_dates = [
                value for value in np.unique(values) if attribute.format_value(value) in missing
            ]
            missing_mask = np.isin(values, missing_dates)
        if not missing_mask.any():
            return column
        return Column(attribute, np.where(missing_mask, np.nan, values)).with_utc_offsets(
            column.utc_offsets
        )
    categories = tuple(
        category for category in attribute.labels if not is_missing_code(category, missing)
    )
    undeclared_count = len(categories) if attribute.undeclared_count else 0
    restricted = replace(attribute, labels=categories, undeclared_count=undeclared_count)
    new_codes = [restricted.category_codes.get(category, np.nan) for category in attribute.labels]
    return Column(restricted, remap_codes(values, new_codes))


def with_declared_categories(column: Column, categories: Sequence[str]) -> Column:
    """Return `column` with the declared `categories` first, followed by any others it has."""
    attribute = column.attribute
    if not (categories and attribute.has_labels):
        return column
    declared = replace(attribute, labels=tuple(categories))
    codes = encode_categories(attribute.labels, declared)
    undeclared = [
        category for category, code in zip(attribute.labels, codes, strict=True) if code != code
    ]
    merged = replace(declared, labels=(*categories, *undeclared), undeclared_count=len(undeclared))
    return Column(merged, remap_codes(column.values, encode_categories(attribute.labels, merged)))


def apply_ordinal_types(table: Table, types: Mapping[str | int, str]) -> Table:
    """Return `table` with ordered categories in each column that `types` declares ordinal."""
    columns = list(table.columns)
    for index, column_type in parse_column_types(table.names, types).items():
        if column_type.category_order is not None:
            columns[index] = _reorder_categories(columns[index], column_type.category_order)
    return Table(columns, table.row_count) if types else table


def _reorder_categories(column: Column, order: tuple[str, ...]) -> Column:
    attribute = column.attribute
    order = order or attribute.labels[: len(attribute.labels) - attribute.undeclared_count]
    ordinal = replace(attribute, labels=order, undeclared_count=0, is_ordinal=True)
    encoded = encode_column(column, ordinal)
    if encoded.unknown_count or len(set(order)) < max(len(order), 1):
        detail = ""
        if order and encoded.unknown_categories:
            detail = f" It lacks {format_names(encoded.unknown_categories)}."
        raise DataError(
            f"The order of {quote_text(attribute.name)} must list each label once, as in "
            f"`ordinal low < middle < high`.{detail}"
        )
    return Column(ordinal, encoded.values)


def parse_column_types(
    names: Sequence[str], types: Mapping[str | int, str]
) -> dict[int, ColumnType]:
    """Return the parsed `types`, keyed by each column's index in `names`."""
    return {find_column(names, column): ColumnType.parse(kind) for column, kind in types.items()}


def apply_column_types(
    table: Table, types: Mapping[str | int, str], missing: Sequence[str]
) -> Table:
    """Return `table`, whose columns are already typed, with `types` and `missing` applied."""
    column_types = parse_column_types(table.names, types)
    columns = []
    for index, column in enumerate(table.columns):
        column = mask_missing_codes(column, missing)
        if index in column_types:
            column = convert_column(column, column_types[index]).replace_attribute(
                has_explicit_type=True
            )
        columns.append(column.replace_notation(missing_codes=tuple(missing)) if missing else column)
    return Table(columns, table.row_count)


def mark_empty_columns(table: Table) -> Table:
    """Set `is_empty` on the numeric columns that have no values and no user-specified type."""

    def is_empty(column: Column) -> bool:
        attribute = column.attribute
        if (
            isinstance(column, SparseColumn)
            or attribute.kind != "numeric"
            or attribute.has_explicit_type
        ):
            return False
        return bool(np.isnan(column.values[:1]).any() and np.isnan(column.values).all())

    return Table(
        (
            column.replace_notation(is_empty=True) if is_empty(column) else column
            for column in table.columns
        ),
        table.row_count,
    )


def _coerce_to_numbers(column: Column) -> Column:
    """Convert to a numeric column in which every value that is not a number is missing."""
    attribute = column.attribute
    if attribute.kind == "numeric":
        return column
    if attribute.kind == "date":
        return Column(Attribute(attribute.name), np.full(len(column.values), np.nan))
    numbers = [parse_float_or_nan(label) for label in attribute.labels]
    return Column(Attribute(attribute.name), remap_codes(column.values, numbers))


class EncodingResult(NamedTuple):
    values: Floats
    # The number of values with an unknown category, and those categories, most frequent first.
    unknown_count: int = 0
    unknown_categories: Sequence[str] = ()


def encode_column(column: Column, expected: Attribute) -> EncodingResult:
    """Return the values of `column` encoded as `expected`. Unknown categories become missing."""
    if expected.notation.is_empty and expected.kind == "numeric":
        column = _coerce_to_numbers(column)
    if column.attribute.kind == "date" and expected.kind == "numeric":
        raise DataError(
            f"Column {quote_text(expected.name)} holds dates, but was numeric in training. "
            "Provide numbers, as in the training data."
        )
    column = mask_missing_codes(column, expected.notation.missing_codes)
    column = convert_column(column, ColumnType(expected.kind, expected.notation))
    categories = column.attribute.labels
    if categories == expected.labels:
        return EncodingResult(column.values)
    new_codes = np.array(encode_categories(categories, expected), np.float64)
    values = remap_codes(column.values, new_codes)
    codes: Array = column.values[np.isnan(values) & ~np.isnan(column.values)].astype(np.intp)
    counts = np.bincount(codes)
    unknown_codes = [
        code
        for code in np.flatnonzero(counts)
        if categories[code].strip().lower() not in MISSING_TOKENS
    ]
    unknown_codes.sort(key=lambda code: -counts[code])
    return EncodingResult(
        values, int(counts[unknown_codes].sum()), [categories[code] for code in unknown_codes]
    )


def align_column(column: Column, expected: Attribute) -> tuple[Column, EncodingResult | None]:
    """Return `column` converted to `expected`, and the encoding result if it was re-encoded.

    Free text keeps its own categories, because it is not limited to the training values.
    """
    kind = column.attribute.kind
    column = mask_missing_codes(column, expected.notation.missing_codes)
    if expected.kind == "string":
        column = convert_column(column, ColumnType("string"))
        texts = column.attribute.labels
        attribute = replace(expected, labels=texts, undeclared_count=len(texts))
        return column.with_attribute(attribute), None
    if (kind, column.attribute.labels) == (expected.kind, expected.labels):
        return column.with_attribute(expected), None
    if expected.kind == "date":
        dates = convert_column(column, ColumnType("date", expected.notation))
        return dates.with_attribute(expected), None
    encoded = encode_column(column, expected)
    return Column(expected, encoded.values), encoded


def warn_unknown_categories(source: str, results: Mapping[str, EncodingResult]) -> None:
    """Log one warning for `source` that lists the unknown categories in `results`, by column."""
    descriptions = [
        f"{result.unknown_count:,} in {quote_text(name)} "
        f"({format_names(result.unknown_categories, MAX_REPORTED_CATEGORIES)})"
        for name, result in results.items()
        if result.unknown_count
    ]
    if descriptions:
        log_warning(
            f"{source}: labels unknown to the model count as missing: {'; '.join(descriptions)}."
        )
