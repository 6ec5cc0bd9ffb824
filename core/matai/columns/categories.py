"""Sorting categories, and matching new text to existing categories."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from matai.base.arrays import Array, Floats
from matai.columns.column import Column
from matai.columns.schema import DEFAULT_NOTATION, Attribute, Kind, Notation

_UNICODE_FORMS: tuple[Literal["NFC", "NFD", "NFKC"], ...] = ("NFC", "NFD", "NFKC")
FREE_TEXT_DISTINCT_THRESHOLD = 10
MIN_FREE_TEXT_SPACES = 3
# What pandas' readers turn into NaN by default.
PANDAS_NA_VALUES = frozenset(
    {"NA", "N/A", "n/a", "#NA", "#N/A", "#N/A N/A", "<NA>", "None", "NULL", "null", "NaN", "nan"}
)


def normalize_category(text: str) -> str:
    """Return the key by which `text` is matched to a category.

    The key normalizes case, whitespace, a trailing period and number format (01, 1.0, 1e+00).
    """
    key = " ".join(text.split()).casefold().removesuffix(".")
    mantissa, marker, exponent = (key[1:] if key[:1] in "+-" else key).partition("e")
    if not mantissa.replace(".", "", 1).isdecimal():
        return key
    if not marker:
        is_number = len(mantissa.replace(".", "")) <= 15
    elif exponent[:1] in "+-":
        is_number = exponent[1:].isdecimal()
    else:
        # A bare 2E5 is more likely to be a code.
        is_number = exponent.isdecimal() and "." in mantissa
    return repr(float(key) + 0.0) if is_number else key


def build_category_lookup(categories: Sequence[str]) -> dict[str, str]:
    """Return a mapping from normalized key to one of `categories`, omitting ambiguous keys."""
    lookup: dict[str, str | None] = {}
    for category in categories:
        forms = []
        if not category.isascii():
            forms = [unicodedata.normalize(form, category) for form in _UNICODE_FORMS]
        for key in dict.fromkeys(map(normalize_category, (category, *forms))):
            lookup[key] = None if key in lookup else category
    return {key: category for key, category in lookup.items() if category is not None}


def encode_categories(texts: Sequence[str], attribute: Attribute) -> list[float]:
    """Return the category code in `attribute` of each of `texts`, or NaN if it has none."""
    codes = attribute.category_codes
    lookup = {} if all(text in codes for text in texts) else build_category_lookup(attribute.labels)
    matches = (text if text in codes else lookup.get(normalize_category(text)) for text in texts)
    return [np.nan if category is None else codes[category] for category in matches]


def remap_codes(codes: Floats, new_codes: Array | Sequence[float]) -> Floats:
    """Return `new_codes[codes]`, in which missing values stay NaN."""
    lookup = np.append(np.asarray(new_codes, np.float64), np.nan)
    values: Floats = lookup[np.where(np.isnan(codes), -1, codes).astype(np.intp)]
    return values


def parse_float_or_nan(text: str) -> float:
    """Return `text` as a float, or NaN if it is not a number."""
    try:
        return float(text) if "_" not in text else np.nan
    except ValueError:
        return np.nan


def sort_categories(categories: Iterable[str]) -> list[str]:
    """Return `categories` sorted: numerically if all are numbers, and otherwise as text."""
    sorted_categories = sorted(categories)
    if not any(number != number for number in map(parse_float_or_nan, sorted_categories)):
        sorted_categories.sort(key=float)
    return sorted_categories


def build_categorical_column(
    name: str, texts: Sequence[str | None], codes: Floats, notation: Notation = DEFAULT_NOTATION
) -> Column:
    """Return a nominal or string column `name` with the values `texts[codes]` and `notation`.

    Categories are sorted, so they do not depend on row order.
    """
    # Merge texts that differ only in Unicode composition or no-break spaces.
    normalized_texts = {text: _normalize_unicode(text) for text in texts if text is not None}
    representatives = {normalized: text for text, normalized in normalized_texts.items()}
    representatives |= {
        normalized: text for text, normalized in normalized_texts.items() if text == normalized
    }
    categories = sort_categories(representatives.values())
    category_codes = {category: code for code, category in enumerate(categories)}
    new_codes = [
        np.nan if text is None else category_codes[representatives[normalized_texts[text]]]
        for text in texts
    ]
    values = remap_codes(codes, new_codes)
    has_many_words = sum(
        category.count(" ") for category in categories
    ) >= MIN_FREE_TEXT_SPACES * len(categories)
    is_mostly_distinct = len(categories) > max(
        FREE_TEXT_DISTINCT_THRESHOLD, np.count_nonzero(~np.isnan(values)) / 2
    )
    kind: Kind = "string" if has_many_words and is_mostly_distinct else "nominal"
    return Column(Attribute(name, kind, tuple(categories), notation, len(categories)), values)


def _normalize_unicode(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def with_na_category(column: Column) -> Column:
    """Return `column` with `na_category` set, if pandas would read one category as NaN."""
    categories = PANDAS_NA_VALUES.intersection(column.attribute.labels)
    if len(categories) != 1 or np.isnan(column.values).any():
        return column
    return column.replace_notation(na_category=min(categories))
