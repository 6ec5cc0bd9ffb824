"""Inferring the type of a column of text, and parsing its values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast, get_args
from unicodedata import normalize

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, format_names, quote_text, suggest_name
from matai.base.text import unescape_csv_text
from matai.base.user_warnings import log_warning
from matai.columns.categories import build_categorical_column, normalize_category
from matai.columns.column import Column
from matai.columns.dates import (
    DatePattern,
    create_date_notation,
    get_max_epoch_day,
    parse_iso_offset,
)
from matai.columns.parsing import (
    COMPACT_DATE,
    MISSING_MARKERS,
    MISSING_TOKENS,
    is_date_like,
    iter_date_parses,
    parse_duration,
    parse_missing_codes,
    parse_number,
)
from matai.columns.schema import DEFAULT_NOTATION, Attribute, Kind, Notation

STRING_DTYPE = np.dtypes.StringDType()
# If this fraction parses as numbers or dates, the rest are errors, not categories.
MIN_PARSED_FRACTION = 0.8
MAX_PARSE_FAILURES = 5
MAX_ORDINAL_LEVELS = 12
MAX_EXACT_DIGITS = 15
_DECIMAL_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True)
class ColumnType:
    """A column's type as known before parsing: from the `types` setting, or from a model."""

    kind: Kind | None = None
    notation: Notation = DEFAULT_NOTATION
    # An ordinal column's categories. If empty, the order that the file declares is used.
    category_order: tuple[str, ...] | None = None

    @classmethod
    def parse(cls, text: str) -> ColumnType:
        """Return the type that `text` specifies, such as "numeric" or "date dd/MM/yyyy"."""
        keyword, _, pattern = text.strip().partition(" ")
        if keyword.lower() == "ordinal":
            separator = r"\s<\s" if " < " in pattern else "[<,]"
            categories = (category.strip() for category in re.split(separator, pattern))
            return cls("nominal", category_order=tuple(filter(None, categories)))
        if keyword.lower() not in get_args(Kind):
            types = [*get_args(Kind), "ordinal"]
            raise DataError(f"{quote_text(text)} is not a type. {suggest_name(keyword, types)}")
        if keyword.lower() == "date":
            return cls("date", create_date_notation(pattern.strip()))
        return cls(cast("Kind", keyword.lower()), Notation(date_pattern=pattern.strip()))


UNKNOWN_TYPE = ColumnType()
DURATION_TYPE = ColumnType("numeric", Notation(is_duration=True))


@dataclass(frozen=True)
class _FactorizedColumn:
    """A column stored as its distinct `texts`, and each row's index into them in `codes`."""

    name: str
    texts: list[str]
    codes: Array
    missing_mask: Array
    notation: Notation

    def to_column(self, kind: Kind, values: Floats, **notation_changes: object) -> Column:
        return Column(
            Attribute(self.name, kind, (), self.notation), values[self.codes]
        ).replace_notation(**notation_changes)


@dataclass(frozen=True)
class ColumnParser:
    """Parses columns of text as numbers, dates or categories."""

    missing_codes: Sequence[str] = ()
    # The decimal mark inferred from the data, and the file's field separator.
    decimal_mark: str | None = None
    separator: str = ""
    # Each row's line number in the file, for error messages.
    line_numbers: Array | None = field(default=None, repr=False)

    def parse_column(
        self, name: str, texts: Array, column_type: ColumnType = UNKNOWN_TYPE, lenient: bool = False
    ) -> Column:
        """Return the column `name` parsed from `texts`, as `column_type` if that has a kind.

        With `lenient`, a parse error makes the column nominal instead of raising `DataError`.
        """
        if column_type.kind is None and has_integer_codes(texts, self.missing_codes):
            texts = np.where(_is_integer(texts), texts, "")
            column_type = replace(column_type, kind="nominal")
        if column_type.kind in (None, "numeric"):
            column = self._try_parse_floats(name, texts, column_type)
            if column is not None:
                return column
        codes_by_text: dict[str, int] = {}
        codes = np.array(
            [codes_by_text.setdefault(text, len(codes_by_text)) for text in texts.tolist()], np.intp
        )
        return self.parse_factorized(name, list(codes_by_text), codes, column_type, lenient)

    def parse_factorized(
        self,
        name: str,
        texts: Sequence[str],
        codes: Array,
        column_type: ColumnType = UNKNOWN_TYPE,
        lenient: bool = False,
    ) -> Column:
        """Return what `parse_column` does for the values `texts[codes]`."""
        notation = self._merge_notation(column_type)
        kind = column_type.kind
        missing_mask = np.array(
            [text.lower() in MISSING_TOKENS or text in notation.missing_codes for text in texts]
        )
        if notation.is_duration and kind == "numeric":
            texts = [_convert_duration(text) for text in texts]
        column = _FactorizedColumn(name, list(texts), codes, missing_mask.astype(bool), notation)
        try:
            if kind in (None, "numeric") and (parsed := self._parse_numbers(column, kind)):
                return parsed
            if kind in (None, "date") and (parsed := self._parse_dates(column, kind)):
                return parsed
        except DataError:
            if not lenient:
                raise
        nominal = _build_nominal_column(column, quiet=lenient or kind is not None)
        return nominal.replace_attribute(kind=kind) if kind in ("nominal", "string") else nominal

    def _merge_notation(self, column_type: ColumnType) -> Notation:
        missing = tuple(dict.fromkeys((*column_type.notation.missing_codes, *self.missing_codes)))
        return replace(column_type.notation, missing_codes=missing)

    def _resolve_decimal_mark(self, notation: Notation) -> str | None:
        """Return the decimal mark that the data shows, or else that of the training `notation`."""
        if self.decimal_mark:
            return self.decimal_mark
        if notation.has_thousands_separator or (
            notation.decimal_mark == "," and self.separator in (";", "")
        ):
            return notation.decimal_mark
        return "." if self.separator in (",", "") else None

    def _try_parse_floats(self, name: str, texts: Array, column_type: ColumnType) -> Column | None:
        notation = self._merge_notation(column_type)
        if self._resolve_decimal_mark(notation) == ",":
            return None
        with suppress(ValueError):
            missing_mask = texts == ""
            for code in ("?", "NA", *notation.missing_codes):
                missing_mask |= texts == code
            values: Floats = np.where(missing_mask, "nan", texts).astype(np.float64)
            if not np.isnan(values).all() and not (np.strings.find(texts, "_") >= 0).any():
                values[np.isin(values, parse_missing_codes(notation.missing_codes))] = np.nan
                return Column(Attribute(name, notation=notation), values)
        return None

    def _parse_numbers(self, column: _FactorizedColumn, kind: Kind | None) -> Column | None:
        if (
            column.missing_mask.all()
            and kind is None
            and set(column.texts) - MISSING_MARKERS - {"NA"}
        ):
            return None
        default_mark = self._resolve_decimal_mark(column.notation)
        has_commas = any("," in text for text in column.texts)
        if default_mark is None and (self.separator == ";" or not has_commas):
            default_mark = "," if has_commas else "."
        values_by_mark = {
            mark: np.array([parse_number(text, mark) for text in column.texts], np.float64)
            for mark in (",." if default_mark == "," else ".,")
        }
        for values in values_by_mark.values():
            values[column.missing_mask] = np.nan
        mark, other_mark = sorted(
            values_by_mark, key=lambda candidate: np.isnan(values_by_mark[candidate]).sum()
        )
        best_values = values_by_mark[mark]
        other_values = values_by_mark[other_mark]
        is_tied = np.isnan(best_values).sum() == np.isnan(other_values).sum()
        if default_mark is None and is_tied and (best_values > other_values).any():
            raise self._create_parse_error(
                column,
                best_values > other_values,
                "may have a decimal comma or a thousands comma. "
                "Set `decimal` to ',' or '.', or save the numbers with a decimal point and no "
                "thousands separator.",
            )
        is_all_numeric = not (
            np.isnan(best_values) & np.isnan(other_values) & ~column.missing_mask
        ).any()
        if not self._validate_parsed_values(
            column, best_values, "a number", kind is not None or is_all_numeric
        ):
            return None
        notation = column.notation
        if (
            notation.has_thousands_separator
            and mark != notation.decimal_mark
            and (best_values != other_values)[~np.isnan(best_values + other_values)].any()
        ):
            log_warning(
                f"The numbers in {quote_text(column.name)} have a decimal "
                f"{_DECIMAL_MARK_NAMES[mark]}, unlike training's, so 1{mark}000 is read as 1."
            )
        has_thousands_separator = any(
            other_mark in column.texts[index] for index in np.flatnonzero(~column.missing_mask)
        )
        best_values[np.isin(best_values, parse_missing_codes(column.notation.missing_codes))] = (
            np.nan
        )
        return column.to_column(
            "numeric",
            best_values,
            decimal_mark=mark,
            has_thousands_separator=has_thousands_separator,
        )

    def _parse_dates(self, column: _FactorizedColumn, kind: Kind | None) -> Column | None:
        values = np.full(len(column.texts), np.nan)
        notation = column.notation
        day_first = notation.day_first
        max_epoch_day = notation.max_epoch_day if kind else get_max_epoch_day()
        offsets = np.zeros(len(values))

        def build_column(day_first: bool | None) -> Column:
            dates = column.to_column(
                "date", values, day_first=day_first, max_epoch_day=max_epoch_day
            )
            return dates.with_utc_offsets(offsets[column.codes])

        if notation.date_pattern:
            pattern = DatePattern(notation.date_pattern, max_epoch_day)
            day_first = pattern.day_first
            for index in np.flatnonzero(~column.missing_mask):
                with suppress(DataError):
                    values[index], offsets[index] = pattern.parse_with_offset(column.texts[index])
            if not (np.isnan(values) & ~column.missing_mask).any():
                return build_column(day_first)
        has_date_form = [
            is_date_like(text) or bool(kind and COMPACT_DATE.fullmatch(text))
            for text in column.texts
        ]
        date_indices = np.flatnonzero(np.array(has_date_form, bool) & ~column.missing_mask)
        date_texts = [column.texts[index] for index in date_indices]
        parses = list(iter_date_parses(date_texts, max_epoch_day)) if date_texts else []
        if notation.date_pattern:
            parses = [parse for parse in parses if parse.day_first in (None, day_first)]
        parses.sort(key=lambda parse: (np.isnan(parse.values).sum(), parse.day_first != day_first))
        if parses and np.isnan(parses[0].values).sum() < np.isnan(values[date_indices]).sum():
            values[date_indices] = parses[0].values
            offsets[date_indices] = [parse_iso_offset(text) for text in date_texts]
        is_all_dates = len(date_indices) == np.count_nonzero(~column.missing_mask) and bool(parses)
        if not self._validate_parsed_values(
            column, values, "a date", kind is not None or is_all_dates
        ):
            return None
        parsed_day_first = parses[0].day_first if parses else None
        if day_first is None:
            for alternative, _ in parses[1:]:
                is_different = alternative != values[date_indices]
                if not np.isnan(alternative).any() and is_different.any():
                    raise self._create_parse_error(
                        column,
                        np.isin(np.arange(len(values)), date_indices[is_different]),
                        "may have the day or the month first. Specify the order with `types`, as "
                        f"{{{quote_text(column.name)}: date dd/MM/yyyy}}, "
                        "or write dates as 2021-03-04.",
                        setting="types",
                    )
        if {parsed_day_first, day_first} == {True, False}:
            first_field = "day" if parsed_day_first else "month"
            log_warning(
                f"The dates in {quote_text(column.name)} have the {first_field} first, unlike "
                "training's."
            )
        return build_column(parsed_day_first)

    def _validate_parsed_values(
        self, column: _FactorizedColumn, values: Floats, type_name: str, required: bool
    ) -> bool:
        """Return whether every non-missing text was parsed into `values`.

        Raise `DataError` if parsing is `required`, or if the failures look like typing errors.
        """
        is_failed = np.isnan(values) & ~column.missing_mask
        if not is_failed.any():
            return True
        is_parsed = ~np.isnan(values)
        counts = np.bincount(column.codes, minlength=len(values))
        is_mostly_parsed = (
            counts[is_parsed].sum() >= MIN_PARSED_FRACTION * counts[~column.missing_mask].sum()
        )
        has_few_failures = is_failed.sum() <= MAX_PARSE_FAILURES and (
            is_parsed.sum() >= 4 * is_failed.sum() or counts[is_failed].sum() == 1
        )
        # Grades such as 1, 2, 3, 4 and 5+, or U, are categories.
        is_ordinal_scale = is_parsed.sum() <= MAX_ORDINAL_LEVELS and bool(
            (counts[is_failed] > MAX_PARSE_FAILURES).all()
        )
        has_escaped_text = any(
            unescape_csv_text(column.texts[index]) != column.texts[index]
            for index in np.flatnonzero(is_failed)
        )
        if required or (
            is_mostly_parsed and has_few_failures and not is_ordinal_scale and not has_escaped_text
        ):
            raise self._create_parse_error(
                column,
                is_failed,
                f"is not {type_name} like the column's others. "
                "Correct it, list it under `missing`, or make the column nominal with `types`.",
                setting="missing",
            )
        return False

    def _create_parse_error(
        self, column: _FactorizedColumn, is_invalid: Array, message: str, setting: str | None = None
    ) -> DataError:
        row_index = int(is_invalid[column.codes].argmax())
        text = column.texts[column.codes[row_index]]
        location = f"{quote_text(text)} in column {quote_text(column.name)}"
        if self.line_numbers is None:
            return DataError(f"{location}, row {row_index + 1}, {message}", setting=setting)
        return DataError(
            f"{location} {message}", line=int(self.line_numbers[row_index]), setting=setting
        )


def is_missing_code(text: str, missing: Sequence[str]) -> bool:
    """Return whether `text` equals one of the codes `missing`, as text or as a number."""
    return bool(missing) and (
        text in missing or parse_number(text, ".") in parse_missing_codes(missing)
    )


def _build_nominal_column(column: _FactorizedColumn, quiet: bool) -> Column:
    texts = [
        None
        if text in MISSING_MARKERS or is_missing_code(text, column.notation.missing_codes)
        else unescape_csv_text(text)
        for text in column.texts
    ]
    categories = [text for text in texts if text is not None]
    if {category.lower() for category in categories} == {"true", "false"} and len(categories) > 2:
        texts = [text and text.lower() for text in texts]
    elif not quiet:
        _warn_ambiguous_categories(column.name, categories)
    return build_categorical_column(
        column.name, texts, column.codes.astype(np.float64), column.notation
    )


def _convert_duration(text: str) -> str:
    """Rewrite a duration as seconds, in a form that is independent of the decimal mark."""
    seconds = parse_duration(text)
    return text if seconds is None else f"{round(seconds * 1e6)}e-6"


def _is_integer(texts: Array) -> Array:
    return np.strings.isdigit(np.strings.lstrip(texts, "+-"))


def has_integer_codes(texts: Array, missing: Sequence[str]) -> bool:
    """Return whether `texts` are integers with leading zeros or more digits than a float holds.

    The codes in `missing` are ignored.
    """
    lengths = np.strings.str_len(texts)
    padded = texts[np.strings.startswith(texts, "0") & (lengths > 1)]
    digits = np.strings.lstrip(texts[lengths > MAX_EXACT_DIGITS], "+-")
    digits = digits[np.strings.isdigit(digits)]
    if np.strings.isdigit(padded).any():
        other_texts = texts[~np.strings.isdigit(texts)]
    elif (np.strings.str_len(digits) > MAX_EXACT_DIGITS).any():
        other_texts = texts[~_is_integer(texts)]
    else:
        return False
    return all(text.lower() in MISSING_TOKENS or text in missing for text in other_texts)


def _warn_ambiguous_categories(name: str, categories: list[str]) -> None:
    missing_tokens = [
        text for text in categories if text.lower() in MISSING_TOKENS - MISSING_MARKERS
    ]
    if missing_tokens and set(categories) != {"+", "-"}:
        log_warning(
            f"In column {quote_text(name)}, {format_names(missing_tokens)} is kept as a label. "
            "If it means a missing value, list it under `missing`."
        )
    categories_by_key: dict[str, str] = {}
    for category in categories:
        key = normalize_category(normalize("NFKC", category))
        first = categories_by_key.setdefault(key, category)
        if first != category:
            log_warning(
                f"In column {quote_text(name)}, {quote_text(first)} and {quote_text(category)} "
                "differ only in case or form, and are kept as two labels. Use one spelling if "
                "they are equal."
            )
            return
