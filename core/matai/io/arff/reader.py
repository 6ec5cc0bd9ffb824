"""Reading ARFF text into a table and its row weights."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from itertools import islice

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, quote_text
from matai.base.parallel import resolve_job_count
from matai.base.user_warnings import log_warning
from matai.columns import sparse
from matai.columns.categories import build_categorical_column
from matai.columns.column import Column, SparseColumn
from matai.columns.conversion import apply_column_types, parse_column_types
from matai.columns.limits import MAX_VALUE_COUNT, check_nonzero_count, check_shape
from matai.columns.parsing import MAX_EXACT_INTEGER
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.data.roles import Roles
from matai.io.arff.builders import DenseTableBuilder, SparseTableBuilder
from matai.io.arff.bulk import Block, convert_block, parse_block
from matai.io.arff.header import Declaration, Header, read_header
from matai.io.arff.rows import RowParser, SplitCategoriesError, ValueParser
from matai.io.options import FileContents, ReadOptions

BLOCK_CHARACTERS = 1 << 21
MAX_THREADS = 4
# Below this, importing pandas costs more than it saves.
MIN_BULK_CHARACTERS = 1 << 18

_MEKA_TARGETS = re.compile(r":.*?-C +(-?\d{1,9})\b")
_SPARSE_START = re.compile(r"(?:\s++|%.*+)*+\{")
_INTEGER = re.compile(r"[+-]?\d+")
_ROW_START = re.compile(r"\n[ \t]*+[^%\n]")


def read_arff(
    text: str, options: ReadOptions, min_bulk_characters: int = MIN_BULK_CHARACTERS
) -> FileContents:
    """Return the contents of the ARFF `text`, read with `options`.

    The fast paths are used if the data section has at least `min_bulk_characters`.
    """
    header = read_header(text)
    expected = options.expected_columns
    if (header.inputs or header.outputs) and "<null>" in text:
        text = text[: header.data_offset] + text[header.data_offset :].replace("<null>", "?")
    if not expected:
        table, weights = _read_table(text, header, min_bulk_characters)
        typed_indices = parse_column_types(table.names, options.types)
        numeric_indices = {
            index for index in typed_indices if typed_indices[index].kind == "numeric"
        }
        indices = set(range(len(table.columns))) - numeric_indices
        table = _restore_wide_integers(table, indices, text, header, min_bulk_characters)
        return FileContents(
            apply_column_types(table, options.types, options.missing), _infer_roles(header), weights
        )
    matches = expected.match_names(
        [declaration.attribute.name for declaration in header.declarations]
    )
    for index, declaration in enumerate(header.declarations):
        declaration.allows_new_categories = True
        declaration.is_unused = index not in matches
        if declaration.date_pattern and index in matches and matches[index].kind == "date":
            declaration.date_pattern.max_epoch_day = matches[index].notation.max_epoch_day
    table, weights = _read_table(text, header, min_bulk_characters)
    indices = {index for index, attribute in matches.items() if attribute.has_labels}
    table = _restore_wide_integers(table, indices, text, header, min_bulk_characters)
    table = Table(
        (
            table.columns[index].replace_attribute(name=attribute.name)
            for index, attribute in matches.items()
        ),
        len(weights),
    )
    return FileContents(apply_column_types(table, options.types, options.missing), Roles(), weights)


def _restore_wide_integers(
    table: Table, indices: set[int], text: str, header: Header, min_bulk_characters: int
) -> Table:
    """Reread as nominal the numeric columns in `indices` whose integers float64 has rounded."""
    candidates = {index for index in indices if _has_large_values(table.columns[index])}
    if not candidates:
        return table
    declarations = [
        Declaration(Attribute(declaration.attribute.name, "string"))
        if index in candidates
        else declaration
        for index, declaration in enumerate(header.declarations)
    ]
    text_table, _ = _read_table(
        text, replace(header, declarations=declarations), min_bulk_characters
    )
    columns = list(table.columns)
    for index in sorted(candidates):
        column = text_table.columns[index]
        name = column.attribute.name
        # A sparse row omits zeros.
        categories = [category or "0" for category in column.attribute.labels]
        if all(map(_INTEGER.fullmatch, categories)) and any(map(_is_rounded_by_float, categories)):
            columns[index] = build_categorical_column(name, categories, column.values)
            log_warning(
                f"Attribute {quote_text(name)} has integers with more digits than a float holds, "
                "and is read as nominal. Set its type to numeric with `types` to round them "
                "instead."
            )
    return Table(columns)


def _has_large_values(column: Column) -> bool:
    if column.attribute.kind != "numeric":
        return False
    values = column.nonzero_values if isinstance(column, SparseColumn) else column.values
    return bool((np.abs(values) >= MAX_EXACT_INTEGER).any())


def _is_rounded_by_float(text: str) -> bool:
    """Return whether `text` is neither a float's exact value nor its shortest representation."""
    return Decimal(text) not in (Decimal(float(text)), Decimal(repr(float(text))))


def _infer_roles(header: Header) -> Roles:
    """Return the roles from KEEL's @inputs and @outputs, or MEKA's target count in @relation."""
    names = [declaration.attribute.name for declaration in header.declarations]
    targets = header.outputs
    if meka_match := _MEKA_TARGETS.search(header.relation):
        target_count = int(meka_match[1])
        return Roles(
            declared_targets=names[:target_count] if target_count >= 0 else names[target_count:],
            requires_explicit_target=True,
        )
    non_inputs = [name for name in names if name not in header.inputs]
    if not targets and len(non_inputs) == 1:
        targets = non_inputs
    used_names = {*(header.inputs or names), *targets}
    return Roles(
        declared_targets=targets, ignore=[name for name in names if name not in used_names]
    )


def _read_table(text: str, header: Header, min_bulk_characters: int) -> tuple[Table, Floats]:
    while True:
        try:
            return _read_rows(text, header, len(text) - header.data_offset >= min_bulk_characters)
        except SplitCategoriesError as error:
            declaration = error.declaration
            declaration.attribute = replace(
                declaration.attribute, labels=declaration.split_categories
            )
            declaration.split_categories = ()


def _iter_blocks(text: str, start: int) -> Iterator[str]:
    while start < len(text):
        end = text.find("\n", start + BLOCK_CHARACTERS) + 1 or len(text)
        yield text[start:end]
        start = end


def _iter_parsed_blocks(
    text: str, start: int, parsers: list[ValueParser]
) -> Iterator[tuple[str, Block | None]]:
    """Yield each block and its parsed values. pandas releases the GIL, so threads parse ahead."""
    thread_count = min(MAX_THREADS, resolve_job_count(None))
    with ThreadPoolExecutor(thread_count) as pool:
        submitted = (
            (block, pool.submit(parse_block, block, parsers)) for block in _iter_blocks(text, start)
        )
        pending = deque(islice(submitted, thread_count))
        while pending:
            pending.extend(islice(submitted, 1))
            block, future = pending.popleft()
            columns = future.result()
            yield block, columns and convert_block(columns, parsers)


def _read_rows(text: str, header: Header, use_bulk: bool) -> tuple[Table, Floats]:
    row_parser = RowParser(header.declarations)
    column_count = len(row_parser.value_parsers)
    capacity = text.count("\n", header.data_offset) + 1
    capacity -= text.startswith("\n", header.data_offset) + text.endswith(
        "\n", header.data_offset + 1
    )
    builder: DenseTableBuilder | SparseTableBuilder
    if capacity * column_count > sparse.MAX_DENSE_SIZE and _SPARSE_START.match(
        text, header.data_offset
    ):
        check_nonzero_count(
            text.count(",", header.data_offset), column_count, header.data_line_number
        )
        builder = SparseTableBuilder()
    else:
        if capacity * column_count > MAX_VALUE_COUNT:
            capacity = sum(1 for _ in _ROW_START.finditer(text, header.data_offset)) + 1
            check_shape(capacity - 1, column_count, header.data_line_number)
        builder = DenseTableBuilder(column_count, capacity)
    weights = np.ones(capacity)
    start = header.data_offset
    blocks: Iterable[tuple[str, Block | None]]
    if use_bulk:
        blocks = _iter_parsed_blocks(text, start, row_parser.value_parsers)
    else:
        blocks = [(text[start:], None)]
    for block, parsed_block in blocks:
        if parsed_block:
            builder.add_block(parsed_block)
        else:
            for line_number, line in enumerate(block.split("\n"), 1):
                try:
                    row = row_parser.parse_line(line)
                except DataError as error:
                    error.line = text.count("\n", 0, start) + line_number
                    raise
                if row is not None:
                    values, weight = row
                    weights[builder.row_count] = weight
                    builder.add_row(values)
        start += len(block)
    attributes = [parser.attribute for parser in row_parser.value_parsers]
    columns = map(
        ValueParser.decode_column,
        row_parser.value_parsers,
        builder.build_columns(attributes),
        strict=True,
    )
    return Table(columns), weights[: builder.row_count]
