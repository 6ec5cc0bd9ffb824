"""SQL that parses a table's column by its input format, as far as portable SQL can."""

import re
from collections.abc import Mapping

from matai.columns.parsing import MISSING_TOKENS
from matai.export.input_format import CategoryFormat, NumberFormat
from matai.export.query import Query

# Databases that infer a file's types turn these labels into booleans.
_BOOLEAN_ALIASES = {"true": ("yes", "t", "y"), "false": ("no", "f", "n")}
# The output of `normalize_category` for a number.
_NUMBER_KEY_PATTERN = re.compile(r"-?\d+\.\d+|-?\d(?:\.\d+)?e-\d+")


def build_number(input_format: NumberFormat) -> tuple[str, str]:
    """Return SQL for the value in `input_format`, and the condition that it is not missing.

    The value is NULL where the text cannot be parsed.
    """
    column = f"data.{Query.quote_identifier(input_format.column)}"
    text = f"TRIM(CAST({column} AS TEXT))"
    key = f"LOWER({text})"
    missing_texts = sorted({*input_format.missing_texts, *filter(str.isascii, MISSING_TOKENS)})
    is_present = f"{key} NOT IN ({', '.join(map(Query.quote_string, missing_texts))})"
    if input_format.missing_numbers:
        # A DECIMAL column, or text, may spell the code -999 as -999.00.
        decimal = key if input_format.decimal_mark == "." else f"REPLACE({key}, ',', '.')"
        codes = ", ".join(map(Query.format_number, input_format.missing_numbers))
        is_present += f" AND CASE WHEN {_parse_decimal(decimal)} IN ({codes}) THEN 1 ELSE 0 END = 0"
    if input_format.is_date:
        return _parse_timestamp(text), is_present
    return _parse_number(column, key, input_format.decimal_mark), is_present


def build_category_code(input_format: CategoryFormat) -> str:
    """Return SQL for the code of the category in `input_format`, which is NULL if unknown."""
    if not input_format.codes:
        return "CAST(NULL AS INTEGER)"
    column = f"data.{Query.quote_identifier(input_format.column)}"
    text = f"CAST({column} AS TEXT)"
    single_spaced = f"REPLACE(REPLACE({text}, '  ', ' '), '  ', ' ')"
    key = f"RTRIM(LOWER(TRIM({single_spaced})), '.')"
    codes = _extend_normalized_codes(input_format)
    boolean_cases = "".join(
        f" WHEN TYPEOF({column}) = 'BOOLEAN' AND {text} = '{boolean}' THEN {codes[alias]}"
        for boolean, aliases in _BOOLEAN_ALIASES.items()
        for alias in aliases
        if alias in codes
    )
    fallback = f"CASE{boolean_cases} END" if boolean_cases else "NULL"
    numeric_cases = "".join(
        f" WHEN {Query.format_number(float(spelling))} THEN {code}"
        for spelling, code in codes.items()
        if _NUMBER_KEY_PATTERN.fullmatch(spelling)
    )
    if numeric_cases:
        fallback = f"CASE {_parse_decimal(key)}{numeric_cases} ELSE {fallback} END"
    return _build_case(text, input_format.codes, _build_case(key, codes, fallback))


def _extend_normalized_codes(input_format: CategoryFormat) -> dict[str, int]:
    """Add the keys that SQLite needs: it has no booleans, and its LOWER changes only ASCII."""
    labels = list(input_format.codes)
    codes = {}
    for key, code in input_format.normalized_codes.items():
        if key in ("true", "false"):
            codes["1" if key == "true" else "0"] = code
        elif not key.isascii():
            label = " ".join(labels[code].split())
            for spelling in (key.upper(), key.title(), key.capitalize(), label):
                codes[spelling.encode().lower().decode()] = code
    return codes | dict(input_format.normalized_codes)


def _build_case(text: str, codes: Mapping[str, int], otherwise: str) -> str:
    cases = "".join(f" WHEN {Query.quote_string(key)} THEN {code}" for key, code in codes.items())
    return f"CASE {text}{cases} ELSE {otherwise} END" if cases else otherwise


def _parse_decimal(text: str) -> str:
    """Return SQL for the number that `text` spells in decimal notation, or else NULL.

    The test comes before the cast because DuckDB raises an error on any other text.
    """
    digits = f"LTRIM({text}, '+-')"
    return (
        f"CASE WHEN TRIM({digits}, '0123456789') IN ('', '.') AND {digits} NOT IN ('', '.') "
        f"AND LENGTH({text}) - LENGTH({digits}) < 2 THEN CAST({text} AS DOUBLE) END"
    )


def _parse_number(column: str, key: str, decimal_mark: str) -> str:
    """Parse a number whose text may have thousands separators, a currency or a percent sign."""
    separator = "." if decimal_mark == "," else ","
    stripped = f"TRIM({key}, '$€£¥% ')"
    digits = f"REPLACE({stripped}, '{separator}', '')"
    if decimal_mark == ",":
        digits = f"REPLACE({digits}, ',', '.')"
    has_valid_groups = (
        f"({key} NOT LIKE '%{separator}%' "
        f"OR {stripped} || '{decimal_mark}' LIKE '%{separator}___{decimal_mark}%')"
    )
    # SQLite casts any text without an error, but only a number's text equals the result.
    number = f"CAST({digits} AS DOUBLE)"
    return (
        f"CASE WHEN TYPEOF({column}) NOT IN ('text', 'VARCHAR') THEN CAST({column} AS DOUBLE) "
        f"WHEN {has_valid_groups} AND {number} = {digits} THEN {number} "
        f"/ CASE WHEN INSTR({key}, '%') > 0 THEN 100 ELSE 1 END END"
    )


def _parse_field(text: str, start: int, length: int = 2) -> str:
    return f"CAST(SUBSTR({text}, {start}, {length}) AS DOUBLE)"


def _parse_timestamp(text: str) -> str:
    """Parse an ISO 8601 date with an optional time and zone, by arithmetic that is portable."""
    padded = f"{text} || ' 00:00'"
    year = _parse_field(padded, 1, 4)
    month, day, hour, minute = (_parse_field(padded, start) for start in (6, 9, 12, 15))
    suffix = f"SUBSTR({text}, 17)"
    zone = f"LTRIM({suffix}, ':.0123456789')"
    seconds = f"'0' || LTRIM(SUBSTR({suffix}, 1, LENGTH({suffix}) - LENGTH({zone})), ':')"
    zone_digits = f"REPLACE(LTRIM({zone}, ' Z+-'), ':', '') || '0000'"
    sign = f"CASE WHEN {zone} LIKE '%-%' THEN -1 ELSE 1 END"
    offset = f"{sign} * ({_parse_field(zone_digits, 1)} * 60 + {_parse_field(zone_digits, 3)})"
    # Years start in March, so that a leap day comes last. 1970-01-01 is then day 719469.
    is_before_march = f"CASE WHEN {month} < 3 THEN 1 ELSE 0 END"
    years = f"({year} - {is_before_march})"
    leap_days = f"FLOOR({years} / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)"
    month_start = f"FLOOR((153 * ({month} + 12 * {is_before_march} - 3) + 2) / 5)"
    days = f"365 * {years} + {leap_days} + {month_start} + {day}"
    minutes = f"(({days} - 719469) * 24 + {hour}) * 60 + {minute} - {offset}"
    is_iso = f"{padded} LIKE '____-__-_____:__%' AND LTRIM({zone}, ' Z+-:0123456789') = ''"
    milliseconds = f"FLOOR(CAST({seconds} AS DOUBLE) * 1000 + 1e-6)"
    return f"CASE WHEN {is_iso} THEN ({minutes}) * 60000 + {milliseconds} END"
