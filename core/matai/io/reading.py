"""Loading a dataset, or rows to predict, from a file of any supported format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from matai.base.errors import DataError, quote_text
from matai.base.files import FilePath
from matai.base.user_warnings import suppress_warnings
from matai.columns.conversion import apply_ordinal_types, mark_empty_columns
from matai.columns.schema import Schema, Task, find_column
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.io.arff.reader import read_arff
from matai.io.binary import read_excel, read_parquet
from matai.io.c45 import read_c45
from matai.io.delimited import iter_delimited_rows, resolve_separator
from matai.io.libsvm import is_libsvm_text, read_libsvm
from matai.io.options import ExpectedColumns, FileContents, ReadOptions
from matai.io.orange import read_sheet
from matai.io.textfile import read_bytes, read_text

_LIBSVM_SUFFIXES = (".libsvm", ".svm", ".svmlight")
_C45_SUFFIXES = (".data", ".test")
_DELIMITED_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
# LIBSVM's own datasets have no suffix, or one of these.
_POSSIBLE_LIBSVM_SUFFIXES = (
    "",
    ".t",
    ".tr",
    ".train",
    ".val",
    ".scale",
    ".txt",
    ".dat",
    *_C45_SUFFIXES,
)
_ARFF_START = re.compile(r"(?:\s++|%.*+)*+@(?:relation|attribute)\s", re.IGNORECASE)

ColumnName = str | int


def get_uncompressed_name(path: FilePath) -> Path:
    """Return the file name of `path` without any .gz suffix."""
    path = Path(path)
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def load(
    path: FilePath,
    target: ColumnName | None = None,
    *,
    ignore: Sequence[ColumnName] = (),
    task: Task | None = None,
    types: Mapping[ColumnName, str] | None = None,
    weight: ColumnName | None = None,
    count: ColumnName | None = None,
    group: ColumnName | None = None,
    missing: Sequence[object] = (),
    header: bool | None = None,
    separator: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    costs: Mapping[Any, Mapping[Any, float]] | None = None,
) -> Dataset:
    """Return the dataset in the ARFF, CSV, Excel, Parquet, C4.5, Orange or LIBSVM file `path`.

    `target`, `ignore`, `weight`, `count` and `group` assign column roles by name or position.
    `task` and `types` override type inference, and `missing` lists missing-value codes. `header`,
    `separator`, `sheet`, `encoding` and `decimal` override format detection. `costs` are by actual
    and then predicted class. See docs/data.md.
    """
    ignore = [ignore] if isinstance(ignore, str | int) else list(ignore)
    codes = [missing] if isinstance(missing, str | int | float) else missing
    non_features = [*ignore, *([] if group in (None, "duplicates") else [group])]
    options = ReadOptions(
        types or {},
        non_features,
        [*map(str, codes)],
        header,
        separator,
        sheet,
        encoding,
        decimal=decimal,
    )
    if decimal not in (None, ".", ","):
        raise DataError(f"`decimal` must be '.' or ',', not {quote_text(decimal)}.")
    with attach_path_to_errors(path):
        table, declared_roles, weights = read_contents(path, options)
        target_names = [] if target is None else [table.names[find_column(table.names, target)]]
        roles = replace(
            declared_roles,
            target=target,
            ignore=[*ignore, *(name for name in declared_roles.ignore if name not in target_names)],
            task=task,
            weight=declared_roles.weight if weight is None else weight,
            count=count,
            group=group,
        )
        table = mark_empty_columns(apply_ordinal_types(table, options.types))
        data = Dataset.from_table(table, get_uncompressed_name(path).stem, roles, weights)
        return data.with_costs(costs) if costs else data


def read_rows(path: FilePath, schema: Schema, options: ReadOptions | None = None) -> Dataset:
    """Return every row of `path`, read with `options` and aligned to a model's `schema`."""
    options = replace(
        options or ReadOptions(), expected_columns=ExpectedColumns(schema.features, schema.target)
    )
    with attach_path_to_errors(path):
        table = read_contents(path, options).table
        return align_to_schema(Dataset.from_features(table, schema.target, Path(path).name), schema)


def read_verbatim(
    path: FilePath, schema: Schema, names: Sequence[str], options: ReadOptions
) -> dict[str, list[str]]:
    """Return the unparsed text of the columns `names`, for the rows that `read_rows` returns."""
    expected = ExpectedColumns(schema.features, schema.target, verbatim_names=names)
    with attach_path_to_errors(path), suppress_warnings():
        table = read_contents(
            path, replace(options, expected_columns=expected, types={}, missing=())
        ).table
    return {column.attribute.name: column.format_values() for column in table.columns}


@contextmanager
def attach_path_to_errors(path: FilePath) -> Iterator[None]:
    """Set `path` on any `DataError` in the block, and convert `MemoryError` to `DataError`."""
    try:
        yield
    except DataError as error:
        error.path = error.path or path
        raise
    except MemoryError:
        raise DataError("The data does not fit in memory. Use a part of it.", path) from None


def read_contents(file: FilePath, options: ReadOptions) -> FileContents:
    """Return the contents of `file`, read with `options` in the format of its suffix or text."""
    path = Path(file).expanduser()
    suffix = get_uncompressed_name(file).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return read_excel(read_bytes(path), options)
    if suffix in (".parquet", ".pq"):
        return read_parquet(read_bytes(path), options)
    if suffix not in (".arff", *_LIBSVM_SUFFIXES, *_DELIMITED_SUFFIXES, *_POSSIBLE_LIBSVM_SUFFIXES):
        read_bytes(path)
        raise _create_format_error(suffix)
    text = read_text(path, options.encoding)
    if suffix == ".arff" or _ARFF_START.match(text):
        return read_arff(text, options)
    if suffix in _LIBSVM_SUFFIXES or (suffix in _POSSIBLE_LIBSVM_SUFFIXES and is_libsvm_text(text)):
        return read_libsvm(text, options)
    if suffix in _C45_SUFFIXES:
        return read_c45(path, text, options)
    if suffix not in _DELIMITED_SUFFIXES:
        raise _create_format_error(suffix)
    text, separator = resolve_separator(text, options, spaces_separate=suffix in (".txt", ".dat"))
    rows = iter_delimited_rows(text, separator)
    return read_sheet(rows, options, separator, is_orange_format=suffix in (".tab", ".tsv"))


def _create_format_error(suffix: str) -> DataError:
    return DataError(
        f"matai does not read {quote_text(suffix)} files. Save the data as .arff, .csv, .tsv, "
        ".data, .libsvm, .xlsx or .parquet."
    )
