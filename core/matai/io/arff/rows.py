"""Parsing ARFF rows token by token. This defines the grammar, and `bulk` has the fast paths."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, quote_text, suggest_name
from matai.base.text import format_count
from matai.columns.categories import remap_codes
from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.io.arff.header import Declaration
from matai.io.arff.tokens import MISSING_TOKEN, WHITESPACE, Token, split_on_commas, tokenize

_NEEDS_TOKENIZER = re.compile(r"""[\0- '"%{}]|,,|^,|,$""")
_JAVA_SUFFIX = re.compile(r"(?<=[\d.])[dDfF]$")

RowValues = list[float] | Floats


class SplitCategoriesError(DataError):
    """A row uses one word of a category that was declared with spaces and without quotes."""

    declaration: Declaration


class ValueParser:
    """Converts one attribute's tokens to floats."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.kind = declaration.attribute.kind
        self._codes = dict(declaration.attribute.category_codes)
        parsers_by_kind: dict[str, Callable[[str], float]] = {
            "numeric": self._parse_number,
            "nominal": self._parse_category,
            "string": lambda text: self._codes.setdefault(text, len(self._codes)),
        }
        self.parse_text = declaration.date_pattern or parsers_by_kind[self.kind]
        # The instant and UTC offset for each code. A sparse row that omits the value has code 0.
        self._zoned_dates = {(0.0, 0.0): 0}
        self._has_zone = bool(declaration.date_pattern and declaration.date_pattern.has_zone)
        if self._has_zone:
            self.parse_text = self._encode_zoned_date
        if declaration.is_unused:
            self.parse_text = lambda _: math.nan

    @property
    def attribute(self) -> Attribute:
        declared = self.declaration.attribute
        undeclared_count = len(self._codes) - len(declared.labels)
        return replace(declared, labels=tuple(self._codes), undeclared_count=undeclared_count)

    def __call__(self, token: Token | None) -> float:
        if token is None or token == MISSING_TOKEN:
            return math.nan
        if token.text == "?" and self.kind != "string" and "?" not in self._codes:
            return math.nan
        return self.parse_text(token.text)

    def get_sparse_default(self) -> float:
        """Return the value of this attribute in a sparse row that omits it."""
        if self.kind == "string":
            return self.parse_text("")
        return 0.0 if self._codes or self.kind != "nominal" else math.nan

    def _encode_zoned_date(self, text: str) -> float:
        assert self.declaration.date_pattern is not None
        date = self.declaration.date_pattern.parse_with_offset(text)
        return self._zoned_dates.setdefault(date, len(self._zoned_dates))

    def decode_column(self, column: Column) -> Column:
        """Replace the codes of zoned dates by their instants. Other columns are unchanged."""
        if not self._has_zone:
            return column
        instants, offsets = (
            remap_codes(column.values, part) for part in np.array([*self._zoned_dates]).T
        )
        return Column(column.attribute, instants).with_utc_offsets(np.nan_to_num(offsets))

    def _parse_number(self, text: str) -> float:
        try:
            if "_" not in text:
                return float(text)
        except ValueError:
            if (stripped := _JAVA_SUFFIX.sub("", text)) != text:
                return self._parse_number(stripped)
        raise DataError(
            f"{quote_text(text)} is not a number, but "
            f"{quote_text(self.declaration.attribute.name)} is numeric. Correct it, or write ? "
            "for a missing value."
        )

    def _parse_category(self, text: str) -> float:
        if text in self._codes:
            return self._codes[text]
        if self.declaration.allows_new_categories and text not in self.declaration.split_categories:
            return self._codes.setdefault(text, len(self._codes))
        message = (
            f"{quote_text(text)} is not a declared label of "
            f"{quote_text(self.declaration.attribute.name)}. Add it to the declaration, or "
            f"correct it. {suggest_name(text, self._codes)}"
        )
        if text not in self.declaration.split_categories:
            raise DataError(message)
        error = SplitCategoriesError(message)
        error.declaration = self.declaration
        raise error


class RowParser:
    """Parses data lines according to the attribute `declarations`."""

    def __init__(self, declarations: list[Declaration]) -> None:
        self.value_parsers = [ValueParser(declaration) for declaration in declarations]
        self._text_parsers = [parser.parse_text for parser in self.value_parsers]
        self._string_indices = [
            index for index, parser in enumerate(self.value_parsers) if parser.kind == "string"
        ]
        self._sparse_defaults = np.array(
            [
                0.0 if parser.kind == "string" else parser.get_sparse_default()
                for parser in self.value_parsers
            ]
        )

    def parse_line(self, line: str) -> tuple[RowValues, float] | None:
        """Return the values and weight in `line`, or None if it contains no row."""
        line = line.strip(WHITESPACE)
        if not line or line.lower() == "@end":
            return None
        try:
            return self._parse_row(line)
        except DataError as error:
            if ";" in line and "'" not in line and not isinstance(error, SplitCategoriesError):
                error.message += (
                    " If semicolons separate the values, as a spreadsheet may save them, "
                    "use commas and decimal points instead, or load the rows as CSV."
                )
            raise

    def _parse_row(self, line: str) -> tuple[RowValues, float] | None:
        if not _NEEDS_TOKENIZER.search(line):
            texts = line.split(",")
            if len(texts) == len(self.value_parsers):
                pairs = zip(self._text_parsers, texts, strict=True)
                return [math.nan if text == "?" else parse(text) for parse, text in pairs], 1.0
        tokens, weight = _split_weight(tokenize(line))
        if not any(token.kind != "," for token in tokens):
            return None
        if tokens[0].kind == "{":
            return self._parse_sparse_row(tokens), weight
        return self._parse_dense_row(tokens), weight

    def _parse_dense_row(self, tokens: list[Token]) -> list[float]:
        values: list[Token | None] = [token for token in tokens if token.kind != ","]
        if any(token.kind in "{}" for token in tokens):
            raise DataError("The row has an unquoted brace. Quote the value that contains it.")
        column_count = len(self.value_parsers)
        fields = split_on_commas(tokens) or []
        while len(fields) > column_count and fields[-1] is None:
            fields.pop()
        # Try Weka's tokenization first, then a spreadsheet's, in which only commas separate.
        candidates = [candidate for candidate in (values, fields) if len(candidate) == column_count]
        if not candidates:
            raise DataError(
                f"The row has {format_count(len(values), 'value')}, but there are "
                f"{format_count(column_count, 'attribute')}. Write ? for a missing value, "
                "and quote values that hold commas or spaces."
            )
        try:
            return [
                parse(token) for parse, token in zip(self.value_parsers, candidates[0], strict=True)
            ]
        except DataError:
            if candidates[-1] == candidates[0]:
                raise
            return [
                parse(token)
                for parse, token in zip(self.value_parsers, candidates[-1], strict=True)
            ]

    def _parse_sparse_row(self, tokens: list[Token]) -> Floats:
        *pair_tokens, last_token = [token for token in tokens if token.kind != ","][1:] or [
            MISSING_TOKEN
        ]
        if (
            last_token.kind != "}"
            or len(pair_tokens) % 2
            or not all(token.is_value for token in pair_tokens)
        ):
            raise DataError("A sparse row must be pairs of index and value: {0 1.5, 3 yes}.")
        values_by_index: dict[int, float] = {}
        for index_token, value_token in zip(pair_tokens[::2], pair_tokens[1::2], strict=True):
            index = (
                int(index_token.text)
                if index_token.text.isdecimal() and len(index_token.text) < 10
                else -1
            )
            if not 0 <= index < len(self.value_parsers):
                raise DataError(
                    f"The sparse index {quote_text(index_token.text)} names no attribute. "
                    f"Indexes run from 0 to {len(self.value_parsers) - 1}."
                )
            if index in values_by_index:
                raise DataError(f"The sparse index {index} appears twice in the row. Remove one.")
            values_by_index[index] = self.value_parsers[index](value_token)
        row = self._sparse_defaults.copy()
        for index in self._string_indices:
            if index not in values_by_index:
                row[index] = self.value_parsers[index].get_sparse_default()
        for index, value in values_by_index.items():
            row[index] = value
        return row


def _split_weight(tokens: list[Token]) -> tuple[list[Token], float]:
    end = len(tokens)
    while end and tokens[end - 1].kind == ",":
        end -= 1
    if end < 4 or (tokens[end - 3].kind, tokens[end - 1].kind) != ("{", "}"):
        return tokens, 1.0
    try:
        weight = float(tokens[end - 2].text)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise DataError(
            f"{quote_text(tokens[end - 2].text)} is not a row weight. Give a number of 0 or more."
        )
    return tokens[: end - 3], weight
