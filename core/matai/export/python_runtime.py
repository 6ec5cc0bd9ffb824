"""The functions that exported Python calls. An export has a copy of each one that it uses.

The copies have no annotations, and can use only built-ins, each other and the constants that
`matai.export.python` prints. A missing value is NaN.
"""

# `zip(strict=...)` would fail in the older interpreters on which an export may run.
# ruff: noqa: B905

from typing import Any

from matai.base.arrays import TIE_TOLERANCE
from matai.columns.categories import normalize_category
from matai.columns.parsing import MISSING_TOKENS

NAN = float("nan")
INF = float("inf")


class Features(dict[Any, float]):
    """A row's values by column name, each parsed when it is first used."""

    def __init__(self, row: Any, parsers: Any) -> None:
        self.row = row
        self.parsers = parsers

    def __missing__(self, name: str) -> float:
        parse, options = self.parsers[name]
        try:
            self[name] = parse(self.row[name], **options)
        except ValueError as error:
            raise ValueError(f"Column {name!r}: {error}") from None
        return self[name]


def is_null(value: Any) -> bool:
    return value is None or repr(value) in ("NaT", "<NA>")


def parse_category(value: Any, codes: Any, normalized_codes: Any, nan_code: float = NAN) -> Any:
    """Return the category code of `value`, or NaN if it is missing or unknown."""
    if is_null(value):
        return NAN
    if value != value:
        return nan_code
    text = str(value)
    if text in codes:
        return codes[text]
    return normalized_codes.get(normalize_category(text), NAN)


def parse_numeric(
    value: Any,
    is_date: bool = False,
    is_duration: bool = False,
    decimal_mark: str = ".",
    missing_texts: Any = (),
    missing_numbers: Any = (),
) -> float:
    """Return `value` as a number, or a date in milliseconds since 1970, or NaN if missing."""
    text = str(value).strip().lower()
    if is_null(value) or text in MISSING_TOKENS or text in missing_texts:
        return NAN
    if hasattr(value, "toordinal"):
        return convert_date(value)
    # "M" is the dtype kind of NumPy's datetime64.
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":
        return float(value.astype("datetime64[ms]").astype("int64"))
    if is_date and text[4:5] == text[7:8] == "-":
        return parse_timestamp(text)
    if is_duration and ":" in text:
        return parse_duration(text)
    number = parse_number(text, decimal_mark) if isinstance(value, str) else float(value)
    if number in missing_numbers:
        return NAN
    # A number in this range is probably a date written as YYYYMMDD.
    if is_date and 1e7 <= number < 3e7:
        raise ValueError(f"pass {value!r} as a date or as ISO 8601 text.")
    return number


def parse_number(text: str, decimal_mark: str) -> float:
    """Parse a number that may have thousands separators, a currency or a percent sign."""
    text = "".join(text.split()).translate(str.maketrans("\u2212", "-", "$€£¥'\u2019"))
    if text.startswith("(") and text.endswith(")"):
        return -parse_number(text[1:-1], decimal_mark)
    if text.endswith("-"):
        return -parse_number(text[:-1], decimal_mark)
    if text.endswith("%"):
        return parse_number(text[:-1], decimal_mark) / 100
    separator = "." if decimal_mark == "," else ","
    integer, _, fraction = text.partition(decimal_mark)
    if fraction:
        return float(integer.replace(separator, "") + "." + fraction)
    has_valid_groups = all(len(group) == 3 for group in integer.split(separator)[1:])
    return float(integer.replace(separator, "" if has_valid_groups else "."))


def parse_duration(text: str) -> float:
    """Return the seconds in a time such as 08:30 or "1 day, 2:00:00"."""
    days, _, clock = text.rpartition("day")
    clock = clock.lstrip("s, +")
    hours, minutes, seconds = [*clock.lstrip("-").split(":"), "0"][:3]
    total = 3600 * int(hours) + 60 * int(minutes) + float(seconds)
    return 86400 * int(days or 0) + (-total if clock.startswith("-") else total)


def parse_timestamp(text: str) -> float:
    """Return the milliseconds since 1970 of lower-case ISO 8601 `text`."""
    year, month, day = map(int, text[:10].split("-"))
    if not (1 <= month <= 12 and 1 <= day <= 31):
        raise ValueError(f"{text!r} is not an ISO 8601 date.")
    # Years start in March, so that a leap day comes last. 1970-01-01 is then day 719469.
    if month < 3:
        year -= 1
        month += 12
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 + day
    clock, sign, zone = text[11:].removesuffix("z").partition("-" if "-" in text[11:] else "+")
    hours, minutes, seconds = [*(clock or "0").split(":"), "0", "0"][:3]
    zone = zone.replace(":", "") + "0000"
    offset = int(sign + zone[:2]) * 60 + int(sign + zone[2:4])
    total_minutes = ((days - 719469) * 24 + int(hours)) * 60 + int(minutes) - offset
    return total_minutes * 60000 + int(float(seconds) * 1000 + 1e-6)


def convert_date(date: Any) -> float:
    """Return a date or a datetime in milliseconds since 1970."""
    # 719163 is the ordinal of 1970-01-01.
    seconds = (date.toordinal() - 719163) * 86400
    if not hasattr(date, "hour"):
        return float(seconds * 1000)
    seconds += (date.hour * 60 + date.minute) * 60 + date.second
    if date.tzinfo:
        seconds -= date.utcoffset().total_seconds()
    return float(seconds * 1000 + date.microsecond // 1000)


def is_missing(value: float) -> bool:
    return value != value


def is_different(first: float, second: float) -> bool:
    """Return whether the values differ and neither is missing."""
    return first < second or first > second


def coalesce(*values: float) -> float:
    return next((value for value in values if not is_missing(value)), NAN)


def replace_non_finite(value: float, below: float, above: float, fill_value: float) -> float:
    return {-INF: below, INF: above}.get(value, coalesce(value, fill_value))


def clip(value: float, lower: float, upper: float) -> float:
    return min(max(value, lower), upper)


def divide(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else NAN


def exp(exponent: float) -> float:
    # e**exponent overflows float64 just above 709.78.
    return INF if exponent > 709.78 else float(2.718281828459045**exponent)


def select_first(cases: Any, default: float) -> float:
    """Return the value of the first of `cases` whose condition is true, or `default`."""
    return next((value for condition, value in cases if condition), default)


def compute_softmax(raw_scores: Any) -> list[float]:
    largest = max(raw_scores)
    exponentials = [exp(raw_score - largest) for raw_score in raw_scores]
    total = sum(exponentials)
    return [value / total for value in exponentials]


def find_argmax(scores: Any) -> int:
    """Return the index of the largest of `scores`, or of the first that ties."""
    lower_bound = max(scores) - TIE_TOLERANCE
    return [score >= lower_bound for score in scores].index(True)


def traverse_tree(nodes: Any, features: Any) -> list[float]:
    """Return the scores of the terminal nodes that a row reaches, weighted by its fractions."""
    totals = [0.0] * len(nodes[0][0])
    pending = [(0, 1.0)]
    for index, fraction in pending:
        scores, name, test, children, missing_fractions = nodes[index]
        weights = {}
        if children:
            value = features[name]
            if is_missing(value):
                weights = dict(zip(children, missing_fractions))
            # `test` is a threshold, or maps each category code (None for any other) to a branch.
            elif not isinstance(test, dict):
                weights = {children[value > test]: 1.0}
            elif test.get(value, test[None]) is not None:
                weights = {children[test.get(value, test[None])]: 1.0}
        pending += [(child, fraction * weight) for child, weight in weights.items() if weight]
        if not any(weights.values()):
            totals = [total + fraction * score for total, score in zip(totals, scores)]
    return totals


def match_rules(rules: Any, features: Any) -> list[float]:
    """Return the scores of the first matching rule. An unmatched fraction tries the next."""
    totals = [0.0] * len(rules[0][1])
    unmatched = 1.0
    for conditions, scores in rules:
        fraction = unmatched
        for name, operator, operand, missing_fraction in conditions:
            value = features[name]
            if is_missing(value):
                fraction *= missing_fraction
            elif operator == "=":
                fraction *= value == operand
            elif operator == ">":
                fraction *= value > operand
            else:
                fraction *= value <= operand
        if fraction and unmatched - fraction <= 1e-6:
            fraction = unmatched
        totals = [total + fraction * score for total, score in zip(totals, scores)]
        unmatched -= fraction
    return totals
