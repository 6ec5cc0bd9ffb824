"""Parsing numbers, dates, durations and missing values in their common formats."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from matai.base.arrays import Floats
from matai.columns.dates import expand_year

if TYPE_CHECKING:
    import pandas as pd

MISSING_MARKERS = frozenset({"", "?"})
MISSING_TOKENS = MISSING_MARKERS | {
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "none", "nil", "missing"),
    *("-", "--", "\u2013", "\u2014", ".", "\\n", "#div/0!", "#value!", "#num!", "#null!", "#ref!"),
}

_DIGIT_GROUP_SEPARATORS = " '\u2019"
_ACCOUNTING_NEGATIVE = re.compile(r"\(([^-()]+)\)|([^-]+)-")
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"(?P<sign>[+\u2212-]?)[$€£¥]?\s?(?P<late_sign>-?)"
        rf"(?P<integer>[1-9]\d{{0,2}}(?:[{group}{_DIGIT_GROUP_SEPARATORS}]\d{{3}})+|\d*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?\s?(?P<unit>[%$€£¥]?)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_DATE_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "/.-"),
    *(f"%d.%m.{year}" for year in ("%Y", "%y")),
    *(
        f"{order}{mark}{year}".replace("_", mark)
        for mark in "/-"
        for year in ("%Y", "%y")
        for order in ("%d_%m", "%m_%d", "%d_%b")
    ),
    *(day.replace("%b", month) for month in ("%b", "%B") for day in ("%d %b %Y", "%b %d, %Y")),
    *("%b %d %Y", "%B %d %Y"),
]
_TIME_FORMATS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
COMPACT_DATE = re.compile(r"[12]\d{3}[01]\d[0-3]\d")
_DATE_LIKE = re.compile(
    r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}(?:[ T].+)?|[A-Za-z]{3,9} \d\d?,? \d{4}.*"
)
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? \+?)?(?P<sign>-?)(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?",
    re.ASCII,
)
# Beyond this magnitude, float64 does not represent every integer.
MAX_EXACT_INTEGER = 2**53


def parse_duration(text: str) -> float | None:
    """Return the seconds in a time of day or duration, such as 08:30 or "1 day, 2:00:00"."""
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    seconds = 3600 * int(match["hours"]) + 60 * int(match["minutes"]) + float(match["seconds"] or 0)
    return 86_400 * int(match["days"] or 0) + (-seconds if match["sign"] else seconds)


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return the number in `text` with `decimal_mark`, or None if it is not a number.

    It may have thousands separators, a currency symbol or a percent sign.
    """
    if text.lower().removeprefix("-") in ("inf", "infinity") and text.isascii():
        return float(text)
    text = unicodedata.normalize("NFKC", text)
    if accounting := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{accounting[1] or accounting[2]}"
    match = _NUMBER_PATTERNS[decimal_mark].fullmatch(text)
    if match is None or not (match["integer"] or match["fraction"]):
        return None
    integer_digits = re.sub(r"\D", "", match["integer"])
    sign = "-" if match["late_sign"] or match["sign"] not in "+" else ""
    value = float(f"{sign}{integer_digits}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return value / 100 if match["unit"] == "%" else value


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark."""
    return any(parse_number(text.strip(), mark) is not None for mark in ".,")


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of most unambiguous numbers in `texts`, or None for a tie.

    It resolves ambiguous numbers such as 1,234.
    """
    sample = set(islice((text for text in texts if "," in text or "." in text), 5000))
    parsable = {
        mark: {text for text in sample if parse_number(text, mark) is not None} for mark in ".,"
    }
    point_count = len(parsable["."] - parsable[","])
    comma_count = len(parsable[","] - parsable["."])
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def parse_missing_codes(codes: Iterable[str]) -> list[float]:
    """Return the numeric values of the missing-value `codes`, so -999 also matches -999.0."""
    values = (parse_number(code, "," if "," in code else ".") for code in codes)
    numbers = [value for value in values if value is not None]
    # A float32 column stores -99.9 as -99.90000153.
    return numbers + [float(np.float32(number)) for number in numbers if abs(number) < 1e38]


def is_date_like(text: str) -> bool:
    """Return whether `text` has the form of a date, valid or not."""
    return _DATE_LIKE.fullmatch(text) is not None


def to_epoch_milliseconds(timestamps: pd.Series[Any]) -> Floats:
    """Return the wall-clock `timestamps` as milliseconds since 1970, with NaN for missing."""
    naive = timestamps.dt.tz_localize(None).to_numpy("datetime64[ms]")
    return np.where(np.isnat(naive), np.nan, naive.astype(np.int64))


class ParsedDates(NamedTuple):
    """Epoch milliseconds, NaN where parsing failed. `day_first` is None if unambiguous."""

    values: Floats
    day_first: bool | None


def iter_date_parses(texts: list[str], max_epoch_day: int) -> Iterator[ParsedDates]:
    """Yield `texts` parsed with each common format that matches the first of them.

    Two-digit years denote dates up to `max_epoch_day`.
    """
    import pandas as pd

    def parse_dates(date_texts: list[str], date_format: str) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            timestamps = pd.to_datetime(
                pd.Series(date_texts), format=date_format, utc=True, errors="coerce"
            )
        if "%y" in date_format:
            dates = timestamps.dropna()
            parts = zip(dates.dt.year, dates.dt.month, dates.dt.day, strict=True)
            years = np.array([expand_year(*date, max_epoch_day) for date in parts], np.int64)
            shifts = dates.dt.year.rsub(years)
            for shift in set(shifts) - {0}:
                shifted = dates[shifts == shift]
                timestamps.loc[shifted.index] = shifted + pd.DateOffset(years=shift)
        return to_epoch_milliseconds(timestamps)

    if re.match(r"\d{4}-\d\d-\d\d", texts[0]):
        yield ParsedDates(parse_dates(texts, "ISO8601"), None)
        return
    for day_format in ["%Y%m%d"] if COMPACT_DATE.fullmatch(texts[0]) else _DATE_FORMATS:
        formats = [day_format + time_format for time_format in _TIME_FORMATS]
        if any(not np.isnan(parse_dates(texts[:1], date_format)[0]) for date_format in formats):
            day_first = (
                None
                if day_format.startswith("%Y") or "%m" not in day_format
                else day_format.startswith("%d")
            )
            yield ParsedDates(
                np.fmax.reduce([parse_dates(texts, date_format) for date_format in formats]),
                day_first,
            )
