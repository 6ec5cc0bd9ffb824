"""Writing ARFF that both matai and Weka can read."""

from collections.abc import Iterator

import numpy as np

from matai.base.arrays import Floats
from matai.base.text import format_exact_number
from matai.columns.column import Column
from matai.columns.dates import format_zoned_dates
from matai.columns.schema import Attribute
from matai.data.dataset import Dataset
from matai.io.arff.tokens import quote_token

# Without a zone, Weka assumes local time, and rejects times that daylight saving skips.
_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss.SSSZ"
_NON_FINITE_TOKENS = {"nan": "?", "inf": "Infinity", "-inf": "-Infinity"}
BLOCK_ROWS = 10_000


def iter_arff_lines(data: Dataset) -> Iterator[str]:
    """Yield the text of `data` as ARFF, with sparse rows if `data` is sparse."""
    yield f"@relation {quote_token(data.name)}\n\n"
    for attribute in data.attributes:
        yield f"@attribute {quote_token(attribute.name)} {_format_type(attribute)}\n"
    yield "\n@data\n"
    rows = _iter_sparse_rows(data) if data.is_sparse else _iter_dense_rows(data)
    for row, weight in zip(rows, data.weights.tolist(), strict=True):
        yield row + ("\n" if weight == 1 else f",{{{format_exact_number(weight)}}}\n")


def _iter_dense_rows(data: Dataset) -> Iterator[str]:
    for start in range(0, len(data), BLOCK_ROWS):
        block = data.take(np.arange(start, min(start + BLOCK_ROWS, len(data))))
        columns = [_format_column(column) for column in block.compact()._table.columns]
        yield from map(",".join, zip(*columns, strict=True))


def _iter_sparse_rows(data: Dataset) -> Iterator[str]:
    rows: list[list[str]] = [[] for _ in range(len(data))]
    for column_index, column in enumerate(data.compact()._table.columns):
        # Readers disagree on the meaning of an omitted string or date, so write every value.
        if column.attribute.kind in ("string", "date"):
            row_indices = np.arange(len(data), dtype=np.int32)
            texts = _format_column(column)
        else:
            row_indices, values = column.get_nonzero_entries()
            texts = _format_values(column.attribute, values)
        for row_index, text in zip(row_indices.tolist(), texts, strict=True):
            rows[row_index].append(f"{column_index} {text}")
    return ("{" + ",".join(row) + "}" for row in rows)


def _format_type(attribute: Attribute) -> str:
    if attribute.kind == "nominal":
        return "{" + ",".join(map(quote_token, attribute.labels)) + "}"
    return f'date "{_DATE_PATTERN}"' if attribute.kind == "date" else attribute.kind


def _format_column(column: Column) -> list[str]:
    if column.attribute.kind == "date":
        return [text or "?" for text in format_zoned_dates(column.values, column.utc_offsets)]
    return _format_values(column.attribute, column.values)


def _format_values(attribute: Attribute, values: Floats) -> list[str]:
    levels, codes = np.unique(values, return_inverse=True)
    if attribute.kind == "numeric":
        texts = [
            _NON_FINITE_TOKENS.get(text, text) for text in map(format_exact_number, levels.tolist())
        ]
    else:
        texts = [
            "?" if np.isnan(level) else quote_token(attribute.format_value(level))
            for level in levels
        ]
    return [texts[code] for code in codes.tolist()]
