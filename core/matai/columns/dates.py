"""Parsing dates with Java's `SimpleDateFormat` patterns, which ARFF uses."""

import calendar
import re
from datetime import UTC, datetime, timedelta

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import DataError, quote_text
from matai.columns.schema import Notation

DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
MAX_YEARS_AHEAD = 20
MILLISECONDS_PER_MINUTE = 60_000

_PATTERN_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", re.DOTALL)
_NUMERIC_FIELD_LETTERS = "yYMLdDHkKhmsSuwWF"
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_ZONE_OFFSET_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
}
_ZONE_OFFSET_HOURS |= {
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
_ZONE_OFFSET_HOURS |= {"jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
_ZONE_REGEX = r"(?:GMT|UTC)?[+-]\d\d?(?::?\d\d)?|[A-Z]{1,4}"
_TEXT_FIELD_REGEXES = {
    "a": "[AP]M",
    "G": "AD",
    "E": "[A-Z]{3,9}+",
    "z": _ZONE_REGEX,
    "Z": _ZONE_REGEX,
    "X": _ZONE_REGEX,
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO_OFFSET = re.compile(r"\d[T ]\d[\d:.,]*\s*([+-]\d\d?(?::?\d\d)?)$")


def get_max_epoch_day() -> int:
    """Return the day since 1970 that is `MAX_YEARS_AHEAD` years from today."""
    return (datetime.now(UTC) - _EPOCH).days + int(365.25 * MAX_YEARS_AHEAD)


def create_date_notation(pattern: str = "") -> Notation:
    """Return the notation of a date column that is not read for an existing model."""
    return Notation(date_pattern=pattern, max_epoch_day=get_max_epoch_day())


def expand_year(year: int, month: int, day: int, max_epoch_day: int) -> int:
    """Return the latest year ending in `year % 100` whose date is not after `max_epoch_day`."""
    limit = _EPOCH + timedelta(days=max_epoch_day)
    full_year = limit.year - (limit.year - year) % 100
    if (full_year, month, day) > (limit.year, limit.month, limit.day):
        return full_year - 100
    return full_year


def parse_iso_offset(text: str) -> float:
    """Return an ISO 8601 timestamp's UTC offset in milliseconds, or 0 if it has none."""
    match = _ISO_OFFSET.search(text)
    return _parse_zone_minutes(match[1]) * MILLISECONDS_PER_MINUTE if match else 0


def format_zoned_dates(values: Floats, offsets: Floats, separator: str = "") -> list[str]:
    """Format instants as ISO 8601 local times with `offsets`. A missing value becomes ""."""
    # ISO 8601 offsets have no seconds, unlike some historical zones.
    minutes = (offsets // MILLISECONDS_PER_MINUTE).astype(np.int64)
    local_times = (values + minutes * MILLISECONDS_PER_MINUTE).astype("datetime64[ms]")
    suffixes = {}
    for offset in np.unique(minutes).tolist():
        hour, minute = divmod(abs(offset), 60)
        suffixes[offset] = f"{'-' if offset < 0 else '+'}{hour:02}{separator}{minute:02}"
    return [
        "" if text == "NaT" else text + suffixes[offset]
        for text, offset in zip(local_times.astype(str).tolist(), minutes.tolist(), strict=True)
    ]


class DatePattern:
    """A parser of dates to milliseconds since 1970. A time without a zone is taken as UTC."""

    def __init__(
        self, pattern: str = DEFAULT_DATE_PATTERN, max_epoch_day: int | None = None
    ) -> None:
        self.pattern = pattern
        self.max_epoch_day = get_max_epoch_day() if max_epoch_day is None else max_epoch_day
        self._fields: list[str] = []
        tokens = list(_PATTERN_TOKEN.finditer(pattern))
        expression = ""
        for token, next_token in zip(tokens, [*tokens[1:], None], strict=False):
            if token[2]:
                self._fields.append(token[0])
                is_fixed_width = next_token is not None and _is_numeric_field(next_token[0])
                expression += f"({_build_field_regex(token[0], is_fixed_width)})"
            else:
                literal = token[0] if token[1] is None else token[1].replace("''", "'") or "'"
                expression += re.escape(literal)
        self._regex = re.compile(expression, re.IGNORECASE | re.ASCII)

    @property
    def day_first(self) -> bool | None:
        """Whether the day precedes the month, or None unless both come first, as numbers."""
        start = "".join(field[0] for field in self._fields[:2] if _is_numeric_field(field))
        return {"dM": True, "Md": False}.get(start)

    @property
    def has_zone(self) -> bool:
        return any(field[0] in "zZX" for field in self._fields)

    def __call__(self, text: str) -> float:
        return self.parse_with_offset(text)[0]

    def parse_with_offset(self, text: str) -> tuple[float, float]:
        """Return the instant and its UTC offset, both in milliseconds."""
        match = self._regex.fullmatch(text.strip())
        try:
            if match is None:
                raise ValueError("it does not match the pattern")
            return self._convert_fields(dict(zip(self._fields, match.groups(), strict=True)))
        except (ValueError, OverflowError) as error:
            raise DataError(
                f"{quote_text(text)} is not a date of the form {quote_text(self.pattern)}: "
                f"{error}. Correct the date or the pattern."
            ) from None

    def _convert_fields(self, field_texts: dict[str, str]) -> tuple[float, float]:
        parts: dict[str, int] = {}
        has_short_year = False
        for field, text in field_texts.items():
            letter = {"Y": "y", "L": "M", "Z": "z", "X": "z"}.get(field[0], field[0])
            parts[letter] = _parse_field(letter, field, text.lower())
            has_short_year |= letter == "y" and len(field) <= 2 and len(text) == 2
        if has_short_year:
            month = parts.get("M", 1)
            parts["y"] = expand_year(parts["y"], month, parts.get("d", 1), self.max_epoch_day)
        if parts.get("h", 0) > 12 or parts.get("K", 0) > 11 or parts.get("k", 0) > 24:
            raise ValueError("the hour is out of range")
        hour = parts.get("h", parts.get("K", 0)) % 12 + parts.get("a", 0)
        timestamp = datetime(
            parts.get("y", 1970),
            parts.get("M", 1),
            parts.get("d", 1),
            parts.get("H", parts.get("k", hour) % 24),
            parts.get("m", 0),
            parts.get("s", 0),
            parts.get("S", 0) * 1000,
            UTC,
        )
        if "D" in parts and "d" not in parts:
            if not 1 <= parts["D"] <= 365 + calendar.isleap(timestamp.year):
                raise ValueError("the year has no such day")
            timestamp = timestamp.replace(month=1) + timedelta(days=parts["D"] - 1)
        elif "w" in parts and "d" not in parts:
            day = datetime.fromisocalendar(timestamp.year, parts["w"], parts.get("u", 1))
            timestamp = timestamp.replace(day.year, day.month, day.day)
        offset = float(parts.get("z", 0) * MILLISECONDS_PER_MINUTE)
        return (timestamp - _EPOCH) // timedelta(milliseconds=1) - offset, offset


def _is_numeric_field(field: str) -> bool:
    return field[0] in _NUMERIC_FIELD_LETTERS and not (field[0] in "ML" and len(field) > 2)


def _build_field_regex(field: str, is_fixed_width: bool) -> str:
    if _is_numeric_field(field):
        return rf"\d{{{len(field)}}}" if is_fixed_width else r" ?\d{1,9}+"
    if field[0] in "ML":
        return "[A-Z]{3,9}+"
    if field[0] not in _TEXT_FIELD_REGEXES:
        raise DataError(
            f"A date pattern cannot contain the letter {quote_text(field[0])}. "
            "Put literal text in single quotes, as in yyyy-MM-dd'T'HH:mm."
        )
    return _TEXT_FIELD_REGEXES[field[0]]


def _parse_field(letter: str, field: str, text: str) -> int:
    if letter == "S" and len(field) > 3:
        return int(text.ljust(3, "0")[:3])
    if _is_numeric_field(field):
        return int(text)
    if letter == "M":
        if text not in _MONTH_NUMBERS:
            raise ValueError("the month is not an English month")
        return _MONTH_NUMBERS[text]
    if letter == "z":
        return _parse_zone_minutes(text)
    return 12 if text == "pm" else 0


def _parse_zone_minutes(text: str) -> int:
    if offset := re.search(r"([+-])(\d\d??):?(\d\d)?$", text):
        return int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3] or 0))
    if text not in _ZONE_OFFSET_HOURS:
        raise ValueError("the zone is unknown, so write it as an offset such as +0200")
    return 60 * _ZONE_OFFSET_HOURS[text]
