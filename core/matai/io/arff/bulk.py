"""Fast paths for blocks of simple rows. Each returns None if the tokenizer must be used."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import DataError
from matai.io.arff.rows import ValueParser
from matai.io.arff.tokens import Token, tokenize

_COMMENT_LINE = re.compile(r"^[ \t]*%.*", re.MULTILINE)
_INDEX_VALUE_PAIR = r"\d{1,9}+ [A-Za-z0-9.+-]++"
_SIMPLE_SPARSE_BLOCK = re.compile(
    rf"(?:\n|\{{{_INDEX_VALUE_PAIR}(?:, ?{_INDEX_VALUE_PAIR})*+\}}(?:\n|\Z))*+", re.ASCII
)


class SparseBlock(NamedTuple):
    """The explicit entries of a block of sparse rows, in coordinate format."""

    row_count: int
    row_indices: Array
    column_indices: Array
    values: Array


Block = list[Array] | SparseBlock


def parse_block(block: str, parsers: list[ValueParser]) -> Block | None:
    """Return the numbers or raw text in `block` for each of `parsers`, or None on failure.

    It has no side effects, so it can run on several threads.
    """
    # pandas would strip this as a byte-order mark.
    if block.startswith("\ufeff"):
        return None
    if "%" in block:
        block = _COMMENT_LINE.sub("", block)
    try:
        return (
            _parse_sparse_block(block, parsers)
            if re.match(r"\s*\{", block)
            else _parse_dense_block(block, parsers)
        )
    except DataError, ValueError, OverflowError:
        return None


def convert_block(columns: Block, parsers: list[ValueParser]) -> Block | None:
    """Return `columns` with raw text converted by `parsers`, or None on failure.

    Each distinct text is parsed once.
    """
    import pandas as pd

    if isinstance(columns, SparseBlock):
        return columns
    factorized = {
        index: pd.factorize(column)
        for index, column in enumerate(columns)
        if column.dtype == object
    }
    try:
        # Tokenize every text before parsing any, because parsing a string registers its code.
        tokens = {
            index: [_parse_single_token(text) for text in distinct_texts]
            for index, (_, distinct_texts) in factorized.items()
        }
        for index, (codes, _) in factorized.items():
            columns[index] = np.array([*map(parsers[index], tokens[index]), np.nan])[codes]
    except DataError, ValueError:
        return None
    return columns


def _parse_single_token(text: str) -> Token:
    (token,) = tokenize(text)
    if not token.is_value or (token.kind == "word" and token.text.lower() == "@end"):
        raise ValueError(text)
    if "%" in text and tokenize(text + ",")[-1].kind != ",":
        raise ValueError(text)
    return token


def _parse_dense_block(block: str, parsers: list[ValueParser]) -> list[Array] | None:
    import pandas as pd

    numeric_indices = [index for index, parser in enumerate(parsers) if parser.kind == "numeric"]
    text_indices = [index for index, parser in enumerate(parsers) if parser.kind != "numeric"]
    frame = pd.read_csv(
        io.BytesIO(block.encode()),
        header=None,
        quoting=csv.QUOTE_NONE,
        dtype=dict.fromkeys(text_indices, object),
        na_values=["?"],
        keep_default_na=False,
        skipinitialspace=True,
        low_memory=False,
    )
    columns = [series.to_numpy() for _, series in frame.items()]
    if len(columns) != len(parsers) or any(
        columns[index].dtype.kind not in "fiu" for index in numeric_indices
    ):
        return None
    # pandas pads a short row, so only the comma count distinguishes it from a missing last value.
    if pd.isna(columns[-1]).any() and block.count(",") != len(frame) * (len(parsers) - 1):
        return None
    return columns


def _parse_sparse_block(block: str, parsers: list[ValueParser]) -> SparseBlock | None:
    import arff

    has_special_default = any(
        parser.kind == "string" or parser.get_sparse_default() != 0 for parser in parsers
    )
    if has_special_default or not _SIMPLE_SPARSE_BLOCK.fullmatch(block):
        return None
    # liac-arff splits the pairs. Declaring every attribute as a string disables its conversions.
    declarations = "".join(f"@attribute a{index} string\n" for index in range(len(parsers)))
    try:
        decoded = arff.loads(f"@relation r\n{declarations}@data\n{block}", return_type=arff.COO)
    except arff.ArffException:
        return None
    texts, row_indices, column_indices = decoded["data"]
    if len(texts) != block.count(",") + block.count("{"):
        return None
    values = [
        parsers[index].parse_text(text) for index, text in zip(column_indices, texts, strict=True)
    ]
    return SparseBlock(
        block.count("{"),
        np.array(row_indices, np.int32),
        np.array(column_indices, np.int32),
        np.array(values, np.float64),
    )
