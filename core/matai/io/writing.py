"""Saving a dataset as ARFF, CSV or Parquet."""

import csv
import gzip
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, quote_text
from matai.base.files import FilePath, write_atomically
from matai.base.text import escape_csv_text, escape_formula
from matai.base.user_warnings import log_warning, suppress_warnings
from matai.columns.column import Column, ZonedColumn
from matai.columns.dates import MILLISECONDS_PER_MINUTE
from matai.columns.limits import check_shape
from matai.columns.schema import Attribute
from matai.columns.type_inference import ColumnParser
from matai.data.dataset import Dataset
from matai.io.arff.writer import BLOCK_ROWS, iter_arff_lines
from matai.io.binary import require_extra
from matai.io.reading import get_uncompressed_name

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def save(data: Dataset, path: FilePath) -> None:
    """Write every row and column of `data` to `path`, in the format of its suffix."""
    suffix = get_uncompressed_name(path).suffix.lower()
    is_compressed = Path(path).suffix.lower() == ".gz"
    if suffix not in (".arff", *_SEPARATORS) and (suffix != ".parquet" or is_compressed):
        raise DataError("End the name with .arff, .csv, .tsv or .parquet.", path)
    if suffix != ".arff":
        check_shape(len(data), len(data.attributes))
    weight_columns = {} if suffix == ".arff" else _build_weight_columns(data)
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            require_extra("pyarrow")
            frame = data.to_pandas()
            for column in data.compact()._table.columns:
                if isinstance(column, ZonedColumn):
                    name = column.attribute.name
                    frame[name] = _restore_zone(frame[name], column)
            for index, (name, values) in enumerate(weight_columns.items()):
                frame.insert(index, name, values)
            frame.to_parquet(temporary_path, index=False)
            return
        lines = (
            iter_arff_lines(data)
            if suffix == ".arff"
            else _iter_delimited_lines(_iter_text_rows(data, weight_columns), _SEPARATORS[suffix])
        )
        with (gzip.open if is_compressed else open)(
            temporary_path, "wt", encoding="utf-8", newline=""
        ) as stream:
            stream.writelines(lines)


def _restore_zone(instants: Any, column: ZonedColumn) -> Any:
    """Return `instants` in the time zone of `column`, or the column's values as text.

    A Parquet column has one zone, so dates with several UTC offsets are written as text.
    """
    offsets = np.unique(column.utc_offsets[~np.isnan(column.values)])
    if len(offsets) != 1 or offsets[0] % MILLISECONDS_PER_MINUTE:
        return [text or None for text in column.format_values()]
    zone = timezone(timedelta(milliseconds=offsets[0]))
    return instants.dt.tz_localize("UTC").dt.tz_convert(zone)


def iter_csv_lines(rows: Iterable[Sequence[object]], separator: str = ",") -> Iterator[str]:
    """Yield `rows` as lines delimited by `separator`.

    Formulas are escaped, and None and NaN become empty fields.
    """
    escaped_rows = ([_escape_csv_value(value) for value in row] for row in rows)
    return _iter_delimited_lines(escaped_rows, separator)


def _escape_csv_value(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    return None if value != value else value


def _iter_delimited_lines(rows: Iterable[Sequence[object]], separator: str) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    for row in rows:
        writer.writerow(row)
        yield buffer.getvalue().removesuffix("\r\n") + "\n"
        buffer.seek(0)
        buffer.truncate()


def _build_weight_columns(data: Dataset) -> dict[str, Floats]:
    """Return the count and weight columns of `data` by name, omitting one that is all 1."""
    counts = np.ones(len(data)) if data.counts is None else data.counts
    weights = np.where(counts > 0, data.weights / np.maximum(counts, 1), 1)
    names = {attribute.name for attribute in data.attributes}
    columns = {}
    for role, values in (("count", counts), ("weight", weights)):
        if (values != 1).any():
            name = role
            while name in names:
                name = "row_" + name
            log_warning(
                f"Row {role}s are in the column {quote_text(name)}. Load them with `{role}: "
                f"{name}`."
            )
            columns[name] = values
    return columns


def _escape_categories(attribute: Attribute, values: Floats) -> list[str]:
    """Return the escaped categories.

    Numbers are escaped too if a mix like 1, 2, U would not load.
    """
    escaped = [escape_csv_text(category) for category in attribute.labels]
    try:
        with suppress_warnings():
            ColumnParser().parse_factorized("", escaped, values[~np.isnan(values)].astype(np.intp))
    except DataError:
        return [escape_csv_text(category, numbers=True) for category in attribute.labels]
    return escaped


def _iter_text_rows(data: Dataset, weight_columns: dict[str, Floats]) -> Iterator[Sequence[object]]:
    attributes = [*map(Attribute, weight_columns), *data.attributes]
    yield [escape_csv_text(attribute.name) for attribute in attributes]
    escaped_attributes = [
        replace(attribute, labels=tuple(_escape_categories(attribute, data.column(attribute.name))))
        if attribute.labels
        else attribute
        for attribute in attributes
    ]
    for start in range(0, len(data), BLOCK_ROWS):
        row_indices = np.arange(start, min(start + BLOCK_ROWS, len(data)))
        block = data.take(row_indices)
        block_columns = [
            *(
                Column(Attribute(name), values[row_indices])
                for name, values in weight_columns.items()
            ),
            *block.compact()._table.columns,
        ]
        columns = [
            column.with_attribute(attribute).format_values()
            for attribute, column in zip(escaped_attributes, block_columns, strict=True)
        ]
        for row in zip(*columns, strict=True):
            # A row of empty fields would be read as a blank line.
            yield row if any(row) else ["?"] * len(row)
