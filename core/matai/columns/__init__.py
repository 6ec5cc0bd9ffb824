"""Columns: their schema and storage, and the parsing and formatting of their values."""
