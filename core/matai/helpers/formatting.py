"""Formatting users' text, numbers and tables for messages and printed models."""

from matai.base.errors import format_names, quote_text, suggest_name
from matai.base.tables import format_text_table
from matai.base.text import escape_control_characters, format_count, format_rounded

__all__ = [
    "escape_control_characters",
    "format_count",
    "format_names",
    "format_rounded",
    "format_text_table",
    "quote_text",
    "suggest_name",
]
