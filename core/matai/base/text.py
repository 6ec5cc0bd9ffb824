"""Formatting numbers, and escaping user-provided text."""

import re
import textwrap
import unicodedata

_CONTROL_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_FORMULA_PREFIX = re.compile(r"'*(?:[=@\t\r]|[+-](?![\d.]*(?:[eE][+-]?\d+)?\Z))")
_QUOTED_TRAILING_SPACE = re.compile(r"'.*\s'+\Z", re.DOTALL)
_MISSING_OR_LEADING_SPACE = re.compile(r"'*(?:\??\Z|\s)")
_NUMBER = re.compile(r"'*[+-]?\.?\d[\d.,]*(?:[eE][+-]?\d+)?\Z")


def escape_control_characters(text: object) -> str:
    """Return `text` with control characters escaped.

    The result stays on one line and cannot move the terminal cursor.
    """
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def wrap_paragraph(text: str, indent: str = "") -> str:
    """Return `text` escaped and wrapped to 80 columns, with `indent` before each line."""
    return textwrap.fill(
        escape_control_characters(text), 80, initial_indent=indent, subsequent_indent=indent
    )


def get_display_width(text: str) -> int:
    """Return the width of `text` in a monospace font, where East Asian characters count as 2."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def truncate_middle(text: str, max_width: int) -> str:
    """Return `text` shortened to the display width `max_width` by an ellipsis in the middle.

    Similar names usually differ at their ends.
    """
    if get_display_width(text) <= max_width:
        return text
    length = max_width - 1
    while True:
        truncated = text[: (length + 1) // 2] + "…" + text[len(text) - length // 2 :]
        if get_display_width(truncated) <= max_width or length == 0:
            return truncated
        length -= 1


def format_exact_number(value: float) -> str:
    """Return the shortest text that parses back to `value`."""
    return repr(float(value)).removesuffix(".0")


def format_rounded(value: float, decimals: int = 3) -> str:
    """Return `value` rounded to `decimals` decimal places, without trailing zeros."""
    return format_exact_number(round(float(value), decimals) + 0.0)


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    plural = noun + ("es" if noun.endswith(("s", "ch")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def escape_formula(text: str) -> str:
    """Return `text`, prefixed by an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if _FORMULA_PREFIX.match(text) else text


def escape_csv_text(text: str, numbers: bool = False) -> str:
    """Return `text` escaped with apostrophes if reading it from CSV would change it.

    That covers formulas, missing-value markers, surrounding whitespace and, if `numbers` is true,
    text that would be parsed as a number.
    """
    if text != text.rstrip() or _QUOTED_TRAILING_SPACE.match(text):
        return f"'{text}'"
    needs_prefix = _MISSING_OR_LEADING_SPACE.match(text) or (
        _NUMBER.match(text) and (numbers or text[0] == "'")
    )
    return "'" + text if needs_prefix else escape_formula(text)


def unescape_csv_text(text: str) -> str:
    """Return `text` without the apostrophes that `escape_csv_text` added."""
    if not text.startswith("'"):
        return text
    if _QUOTED_TRAILING_SPACE.match(text):
        return text[1:-1]
    is_escaped = any(
        pattern.match(text) for pattern in (_FORMULA_PREFIX, _MISSING_OR_LEADING_SPACE, _NUMBER)
    )
    return text[1:] if is_escaped else text
