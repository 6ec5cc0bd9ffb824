"""Fitting text to a width without splitting a number."""

import re

from matai.base.text import get_display_width

# Longer runs of digits are identifiers, which may be split.
_NUMBER = r"[-+]?\d{1,20}(?:[.,]\d{1,20}){0,6}(?:e[-+]?\d{1,3})?%?"
_WRAP_TOKEN = re.compile(rf"{_NUMBER}[.,:)]*|[!-~\u00a1-\u052f]{{1,24}}?(?= |$)|.", re.DOTALL)


def shorten_label(text: str, max_columns: int) -> str:
    """Replace the middle of `text` by an ellipsis. A number at either cut is not split."""
    if get_display_width(text) <= max_columns:
        return text
    length = max_columns - 1
    while True:
        head_end = (length + 1) // 2
        tail_start = len(text) - length // 2
        if length == 0 or get_display_width(text[:head_end] + text[tail_start:]) < max_columns:
            break
        length -= 1
    for number in re.finditer(_NUMBER, text):
        if number.start() < head_end < number.end():
            head_end = number.end()
        if number.start() < tail_start < number.end():
            tail_start = number.start()
    if tail_start - head_end <= 1:
        return text
    return f"{text[:head_end]}…{text[tail_start:]}"


def wrap_text(text: str, max_columns: int) -> list[str]:
    """Break `text` into lines between words, or between the characters of unspaced text."""
    lines = [""]
    for token in _WRAP_TOKEN.findall(text):
        if token != " " and lines[-1] and get_display_width(lines[-1] + token) > max_columns:
            lines.append("")
        lines[-1] += token
    return [line.strip() for line in lines if line.strip()]
