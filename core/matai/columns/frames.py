"""Conversion to and from pandas, and from any frame that has `to_pandas`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import time
from typing import Any

import numpy as np
import pandas as pd

from matai.base.arrays import Array
from matai.base.errors import DataError, quote_text
from matai.base.rounding import widen_float32
from matai.base.text import format_count, format_exact_number
from matai.base.user_warnings import log_warning
from matai.columns.categories import build_categorical_column, parse_float_or_nan, remap_codes
from matai.columns.column import Column
from matai.columns.conversion import (
    apply_column_types,
    convert_column,
    mark_empty_columns,
    parse_column_types,
)
from matai.columns.dates import create_date_notation
from matai.columns.limits import check_shape
from matai.columns.parsing import MAX_EXACT_INTEGER, infer_decimal_mark, to_epoch_milliseconds
from matai.columns.schema import (
    Attribute,
    Schema,
    find_column,
    find_duplicates,
    find_required_columns,
    get_positional_names,
    rename_duplicates,
)
from matai.columns.table import Table
from matai.columns.type_inference import DURATION_TYPE, ColumnParser

_NUMERIC_DTYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_DATE_DTYPES = {"datetime64", "datetime", "date"}


def as_pandas(frame: Any) -> pd.DataFrame:
    """Return `frame` as a pandas DataFrame, or raise `DataError` if it cannot be converted."""
    if hasattr(frame, "to_pandas"):
        try:
            if type(frame).__module__.partition(".")[0] in ("pyarrow", "polars"):
                # By default, an integer column with nulls is rounded to float64.
                frame = frame.to_pandas(integer_object_nulls=True)
            else:
                frame = frame.to_pandas()
        except ImportError:
            raise DataError("This frame needs pyarrow. Install matai's [formats] extra.") from None
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"A {type(frame).__name__} is not a table of rows. Give a pandas or polars DataFrame."
        )
    return frame


def build_table_from_frame(frame: pd.DataFrame) -> Table:
    """Return `frame` as a table typed by dtype. Text becomes nominal, and is not parsed."""
    check_shape(*frame.shape)
    names = [str(name) for name in frame.columns]
    dtypes = set(frame.dtypes)
    # A frame of mixed dtypes would be cast to float64 before its float32 columns were widened.
    has_mixed_float32 = len(dtypes) > 1 and np.dtype(np.float32) in dtypes
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in dtypes)
    if is_numeric and not has_mixed_float32:
        values = widen_float32(frame.to_numpy())
        has_integers = any(dtype.kind != "f" for dtype in dtypes)
        if not (has_integers and _has_large_values(values)):
            return Table.from_rows([Attribute(name) for name in names], values)
    return Table(
        (_build_column_from_series(str(name), series) for name, series in frame.items()), len(frame)
    )


def _has_large_values(values: Array) -> bool:
    return bool((values >= MAX_EXACT_INTEGER).any() or (values <= -MAX_EXACT_INTEGER).any())


def read_frame(
    frame: pd.DataFrame,
    types: Mapping[str | int, str],
    missing: Sequence[str],
    ignore: Sequence[str | int] = (),
) -> Table:
    """Return `frame` as a table, parsing text as in a file: it may hold amounts or dates.

    `types`, `missing` and `ignore` are the settings of `load`.
    """
    names = [str(name) for name in frame.columns]
    if duplicates := find_duplicates(names):
        frame = frame.set_axis(rename_duplicates(names), axis=1)
    table = build_table_from_frame(frame)
    column_types = parse_column_types(table.names, types)
    ignored_indices = {find_column(table.names, column) for column in ignore}
    texts = {
        index: [category.strip() for category in attribute.labels]
        for index, attribute in enumerate(table.attributes)
        if attribute.undeclared_count and index not in column_types
    }
    decimal_mark = infer_decimal_mark(
        text for categories in texts.values() for text in categories[:200]
    )
    parser = ColumnParser(missing, decimal_mark)
    columns = list(table.columns)
    for index, categories in texts.items():
        first_row_index = int(np.isnan(columns[index].values).argmin())
        if isinstance(frame.iloc[first_row_index, index], time):
            # Mixed objects, and times with a zone, stay nominal.
            with suppress(DataError):
                columns[index] = convert_column(columns[index], DURATION_TYPE)
        # pandas would have parsed plain numbers, so a column of only those is deliberately text.
        elif np.isnan([parse_float_or_nan(category) for category in categories]).any():
            codes = np.nan_to_num(columns[index].values, nan=len(categories)).astype(np.intp)
            name = table.attributes[index].name
            columns[index] = parser.parse_factorized(
                name, [*categories, ""], codes, lenient=index in ignored_indices
            )
    for name in duplicates:
        index = table.index_by_name[name]
        columns[index] = columns[index].replace_notation(has_duplicate=True)
    return mark_empty_columns(apply_column_types(Table(columns, table.row_count), types, missing))


def select_model_columns(frame: pd.DataFrame, schema: Schema, source: str) -> Table:
    """Return the features of `schema` from `frame`, under the schema's names.

    Other columns are not validated. `source` names the frame in errors.
    """
    features = schema.features
    names = rename_duplicates([str(name) for name in frame.columns], features)
    if names == list(map(str, range(len(names)))):
        names = get_positional_names(features, schema.target, len(names)) or names
        frame = frame.set_axis(names, axis=1)
    if names != [attribute.name for attribute in features]:
        frame = frame.iloc[:, find_required_columns(names, features, source)]
    frame = frame.set_axis([attribute.name for attribute in features], axis=1)
    table = build_table_from_frame(frame)
    return Table(map(_restore_na_category, table.columns, features, strict=True), len(frame))


def _restore_na_category(column: Column, expected: Attribute) -> Column:
    """Restore a category, such as "None", that pandas read as NaN.

    A column that still has the category was not read that way.
    """
    category = expected.notation.na_category
    attribute = column.attribute
    if category not in expected.category_codes or category in attribute.category_codes:
        return column
    missing_mask = np.isnan(column.values)
    if not missing_mask.any():
        return column
    log_warning(
        f"NaN is taken as the label {quote_text(category)} in "
        f"{format_count(int(missing_mask.sum()), 'row')} of {quote_text(expected.name)}, which "
        "had that label in training, and no missing values."
    )
    levels, codes = np.unique(column.values, return_inverse=True)
    texts = [category if np.isnan(level) else attribute.format_value(level) for level in levels]
    return build_categorical_column(attribute.name, texts, codes.astype(np.float64))


def format_category(value: object) -> str:
    """Return `value` as the text of a category. A float has no trailing ".0"."""
    return (
        format_exact_number(float(value)) if isinstance(value, float | np.floating) else str(value)
    )


def _build_column_from_series(name: str, series: pd.Series[Any]) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        texts = [format_category(category) for category in series.dtype.categories]
        attribute = Attribute(name, "nominal", tuple(dict.fromkeys(texts)))
        new_codes = [float(attribute.category_codes[text]) for text in texts]
        return Column(attribute, remap_codes(np.asarray(series.cat.codes, np.float64), new_codes))
    if str(series.dtype) in ("string_view[pyarrow]", "binary_view[pyarrow]"):
        # pandas implements few operations for Arrow's view types.
        series = pd.Series(series.array.__arrow_array__().to_pylist(), dtype=object)
    inferred_dtype = pd.api.types.infer_dtype(series)
    if inferred_dtype in _NUMERIC_DTYPES or series.isna().all():
        values = _to_float_array(series)
        if (
            inferred_dtype == "floating"
            or not _has_large_values(values)
            or not _has_wide_integers(series)
        ):
            return Column(Attribute(name), values)
        codes, integers = pd.factorize(series)
        texts = [str(int(integer)) for integer in integers]
        return build_categorical_column(name, texts, np.where(codes < 0, np.nan, codes))
    if inferred_dtype in _DATE_DTYPES:
        instants = to_epoch_milliseconds(pd.to_datetime(series, utc=True))
        dates = Column(Attribute(name, "date", notation=create_date_notation()), instants)
        return dates.with_utc_offsets(np.nan_to_num(_get_utc_offsets(series, instants)))
    if inferred_dtype.startswith("timedelta"):
        seconds = _to_float_array(pd.to_timedelta(series).dt.total_seconds())
        return Column(Attribute(name, notation=DURATION_TYPE.notation), seconds)
    if inferred_dtype == "complex":
        raise DataError(
            f"Complex data not supported: give column {quote_text(name)} as real numbers."
        )
    try:
        codes, distinct_values = pd.factorize(series)
    except TypeError, NotImplementedError:
        raise DataError(
            f"Column {quote_text(name)} holds lists or other nested values. Drop or flatten it."
        ) from None
    return build_categorical_column(
        name, list(map(format_category, distinct_values)), np.where(codes < 0, np.nan, codes)
    )


def _has_wide_integers(series: pd.Series[Any]) -> bool:
    """Return whether all values are integers, some of them exact beyond float64's precision."""
    values = series.dropna().tolist()
    if not all(math.isfinite(value) and value == int(value) for value in values):
        return False
    return any(abs(value) > MAX_EXACT_INTEGER and not isinstance(value, float) for value in values)


def _get_utc_offsets(series: pd.Series[Any], instants: Array) -> Array:
    if series.dtype == object:
        offsets = [
            value.utcoffset() if getattr(value, "tzinfo", None) else None for value in series
        ]
        return np.array([offset.total_seconds() * 1000 if offset else 0 for offset in offsets])
    dtype = getattr(series.dtype, "pyarrow_dtype", series.dtype)
    if (zone := getattr(dtype, "tz", None)) is None:
        return np.zeros(len(series))
    local_times = to_epoch_milliseconds(pd.to_datetime(series, utc=True).dt.tz_convert(zone))
    return np.asarray(local_times - instants)


def _to_float_array(series: pd.Series[Any]) -> Any:
    if series.isna().all():
        return np.full(len(series), np.nan)
    if getattr(series.dtype, "numpy_dtype", series.dtype) == np.float32:
        return widen_float32(series.to_numpy(np.float32, na_value=np.nan))
    return series.to_numpy(np.float64, copy=True, na_value=np.nan)


def convert_table_to_frame(table: Table) -> pd.DataFrame:
    """Return `table` as a DataFrame, with nominal columns as Categoricals."""
    columns: dict[str, Any] = {}
    for column in table.columns:
        attribute = column.attribute
        values = column.values
        if attribute.has_labels:
            codes = np.where(np.isnan(values), -1, values).astype(np.int64)
            categorical = pd.Categorical.from_codes(codes, pd.Index(attribute.labels, dtype=str))
            is_nominal = attribute.kind == "nominal"
            columns[attribute.name] = categorical if is_nominal else np.asarray(categorical, object)
        else:
            is_date = attribute.kind == "date"
            columns[attribute.name] = values.astype("datetime64[ms]") if is_date else values
    return pd.DataFrame(columns, index=pd.RangeIndex(table.row_count))
