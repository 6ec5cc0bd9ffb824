"""Deciding whether the point in 1.200 is a decimal mark or a thousands separator."""

import re
from collections.abc import Mapping

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import DataError, quote_text
from matai.base.user_warnings import log_warning
from matai.columns.parsing import MISSING_TOKENS, infer_decimal_mark, parse_number
from matai.io.options import ReadOptions

_TRAILING_ZERO = re.compile(r"\.\d\d0")


def resolve_ambiguous_points(
    columns: Mapping[str, Array], line_numbers: Array, separator: str, options: ReadOptions
) -> str | None:
    """Return the decimal mark for a file whose first rows do not show one, or None for the default.

    Raise `DataError` if the points in one of `columns` could be either kind of separator.
    """
    if separator not in (";", "\t", "|"):
        return None
    ambiguous = {
        name: texts
        for name, values in columns.items()
        if (texts := _find_ambiguous_texts(values, options))
    }
    if not ambiguous:
        return None
    if mark := infer_decimal_mark(text for values in columns.values() for text in values.tolist()):
        return mark
    grouped_names = [name for name, texts in ambiguous.items() if _has_grouped_thousands(texts)]
    # Semicolons suggest a decimal comma, unless a model has already read points as decimal marks.
    expects_comma = separator == ";" and not options.expected_columns
    if not (grouped_names or expects_comma):
        return None
    name = (grouped_names or list(ambiguous))[0]
    row_index = int((np.strings.find(columns[name], ".") >= 0).argmax())
    text = str(columns[name][row_index])
    if grouped_names and expects_comma:
        log_warning(
            f"In column {quote_text(name)}, the point in {quote_text(text)} is read as a thousands "
            "separator. Set `decimal` to '.' if it is a decimal point."
        )
        return ","
    raise DataError(
        f"{quote_text(text)} in column {quote_text(name)} is ambiguous: its point may be a "
        "decimal point or a thousands separator. Set `decimal` to '.' or ','.",
        line=int(line_numbers[row_index]),
    )


def _find_ambiguous_texts(values: Array, options: ReadOptions) -> set[str]:
    """Return the distinct numbers in `cells` if all are valid with either mark, or an empty set."""
    if not (np.strings.find(values, ".") >= 0).any():
        return set()
    texts = {
        text
        for text in set(values.tolist())
        if text.lower() not in MISSING_TOKENS and text not in options.missing
    }
    for text in texts:
        if parse_number(text, ",") is None:
            return set()
        # A writer that groups thousands would not leave four digits together.
        if re.search(r"\d{4}", text):
            return set()
    return texts if any("." in text for text in texts) else set()


def _has_grouped_thousands(texts: set[str]) -> bool:
    """Return whether `texts` mix forms such as 950 and 1.200, which no decimal format produces."""
    has_integer = any("." not in text and parse_number(text, ".") for text in texts)
    return has_integer and any(map(_TRAILING_ZERO.search, texts))
