"""Formatting tables of strings as plain text or HTML."""

import re
from collections.abc import Sequence
from html import escape

from matai.base.text import escape_control_characters

TextRows = Sequence[Sequence[str]]

_NUMERIC_TEXT = re.compile(r"[-+<]?[\d.,]*(e[+-]\d+)?%?|n/a")


def format_text_table(headers: Sequence[str], rows: TextRows) -> str:
    """Return `headers` and `rows` as text. Numeric columns after the first are right-aligned."""
    from tabulate import tabulate

    escaped_rows = [[escape_control_characters(text) for text in row] for row in rows]
    alignments = [
        "right"
        if index and all(_NUMERIC_TEXT.fullmatch(row[index]) for row in escaped_rows)
        else "left"
        for index in range(len(headers))
    ]
    escaped_headers = [escape_control_characters(header) for header in headers]
    table = tabulate(
        escaped_rows,
        escaped_headers,
        disable_numparse=True,
        colalign=alignments if escaped_rows else None,
    )
    return "\n".join(line.rstrip() for line in table.splitlines())


def format_html_table(headers: Sequence[str], rows: TextRows, caption: str = "") -> str:
    """Return `headers`, `rows` and `caption` as an HTML table, with all text escaped."""

    def format_row(tag: str, texts: Sequence[str]) -> str:
        escaped_texts = (escape(escape_control_characters(text)) for text in texts)
        elements = "".join(f"<{tag}>{text}</{tag}>" for text in escaped_texts)
        return f"<tr>{elements}</tr>"

    title = f"<caption>{escape(escape_control_characters(caption))}</caption>" if caption else ""
    body = "".join(format_row("td", row) for row in rows)
    return f"<table>{title}<thead>{format_row('th', headers)}</thead><tbody>{body}</tbody></table>"
