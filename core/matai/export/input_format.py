"""How a feature's values are parsed, described once for both printers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from matai.columns.categories import build_category_lookup, normalize_category
from matai.columns.parsing import MISSING_MARKERS, MISSING_TOKENS, parse_missing_codes
from matai.columns.schema import Attribute


@dataclass(frozen=True, eq=False)
class CategoryFormat:
    """A categorical column. Text that is in neither mapping is a missing value."""

    column: str
    # The category code by exact label, and by the output of `normalize_category`.
    codes: Mapping[str, int]
    normalized_codes: Mapping[str, int]
    # The code of the category that pandas reads as NaN.
    nan_code: int | None

    @classmethod
    def from_attribute(cls, attribute: Attribute) -> Self:
        codes = attribute.category_codes
        missing_texts = _list_missing_texts(attribute) | MISSING_MARKERS
        normalized_codes = {
            key: codes[label]
            for key, label in build_category_lookup(attribute.labels).items()
            if key not in missing_texts
        }
        na_category = attribute.notation.na_category
        nan_code = None if na_category is None else codes.get(na_category)
        return cls(attribute.name, codes, normalized_codes, nan_code)


@dataclass(frozen=True, eq=False)
class NumberFormat:
    """A column of numbers, or of dates, whose value is in milliseconds since 1970."""

    column: str
    is_date: bool
    is_duration: bool
    decimal_mark: str
    # The missing codes in lower case, which apply in addition to `MISSING_TOKENS`.
    missing_texts: tuple[str, ...]
    missing_numbers: tuple[float, ...]

    @classmethod
    def from_attribute(cls, attribute: Attribute) -> Self:
        notation = attribute.notation
        return cls(
            attribute.name,
            attribute.kind == "date",
            notation.is_duration,
            notation.decimal_mark,
            tuple(sorted(_list_missing_texts(attribute) - MISSING_TOKENS)),
            tuple(sorted(set(parse_missing_codes(notation.missing_codes)))),
        )


type InputFormat = CategoryFormat | NumberFormat


def build_input_format(attribute: Attribute) -> InputFormat:
    """Return the format of the column for `attribute`, from its categories and notation."""
    if attribute.has_labels:
        return CategoryFormat.from_attribute(attribute)
    return NumberFormat.from_attribute(attribute)


def _list_missing_texts(attribute: Attribute) -> set[str]:
    texts = {code.lower() for code in attribute.notation.missing_codes}
    return texts | set(map(normalize_category, texts))
