"""Reading UCI .data and .test files, and the C4.5 .names file that may declare their columns."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from matai.base.text import format_count
from matai.base.user_warnings import log_warning
from matai.columns.conversion import with_declared_categories
from matai.columns.table import Table
from matai.columns.type_inference import DURATION_TYPE, ColumnType
from matai.data.roles import Roles
from matai.io.delimited import read_delimited_grid
from matai.io.grid import build_table_from_grid
from matai.io.options import FileContents, ReadOptions
from matai.io.textfile import read_text

_COMMENT = re.compile(r"(?<!\\)\|.*")
_ROW_COMMENT = re.compile(r"^[ \t]*\|.*|(?<=[.\s])\|[^|\n]*$", re.MULTILINE)
_TRAILING_COMMENT = re.compile(r"\|[^|,\n]*$", re.MULTILINE)
_ESCAPED_FIELD = re.compile(r'(?<![^,\n])[^,\n"\\]*+(?:\\,[^,\n"\\]*+)++')
_TRAILING_PERIOD = re.compile(r"\.[ \t]*$", re.MULTILINE)
_UNTERMINATED_LINE = re.compile(r"[^.\s][ \t]*$", re.MULTILINE)
_ENTRY_END = re.compile(r"(?<!\\)\.(?=\s|\Z)|\n(?=[^\n:]*:)")
_SELECTION_KEYWORDS = ("attributes included", "attributes excluded")
_CASE_WEIGHT = "case weight"
_KINDS = {"continuous": "numeric", "date": "date", "timestamp": "date", "label": "string"}


class ColumnDeclaration(NamedTuple):
    name: str
    type: ColumnType
    categories: tuple[str, ...] = ()
    is_ignored: bool = False


def read_c45(path: Path, text: str, options: ReadOptions) -> FileContents:
    """Return the contents of `text`, read with `options` and any .names file beside `path`."""
    if options.separator != "|" and "," in text[:100_000]:
        # A "|" may also be part of a category, unless most rows end with a comment.
        has_trailing_comments = 2 * len(_TRAILING_COMMENT.findall(text)) > text.count("\n")
        text = _ROW_COMMENT.sub(
            "", _TRAILING_COMMENT.sub("", text) if has_trailing_comments else text
        )
        if "\\," in text:
            text = _ESCAPED_FIELD.sub(lambda match: f'"{_unescape_text(match[0])}"', text)
    if not _UNTERMINATED_LINE.search(text):
        text = _TRAILING_PERIOD.sub("", text)
    grid = read_delimited_grid(text, options, spaces_separate=True, default_has_header=False)
    columns, target = _read_declarations(path, options) if not grid.has_header else ([], "")
    if columns and len(columns) != len(grid.names):
        if not options.expected_columns:
            log_warning(
                f"The .names file is not used: it declares {format_count(len(columns), 'column')}, "
                f"but the rows have {len(grid.names)}."
            )
        columns = []
    if not columns or (
        options.expected_columns and options.expected_columns.target.notation.column_count
    ):
        return FileContents(build_table_from_grid(grid, options))
    grid = replace(grid, names=[column.name for column in columns])
    if options.expected_columns:
        return FileContents(build_table_from_grid(grid, options))
    ignored_names = [column.name for column in columns if column.is_ignored]
    types = {index: column.type for index, column in enumerate(columns)}
    table = build_table_from_grid(
        grid, replace(options, ignore=[*options.ignore, *ignored_names]), types
    )
    declared_columns = map(
        with_declared_categories,
        table.columns,
        (column.categories for column in columns),
        strict=True,
    )
    weight = _CASE_WEIGHT if _CASE_WEIGHT in grid.names and target != _CASE_WEIGHT else None
    return FileContents(
        Table(declared_columns),
        Roles(declared_targets=[target], ignore=ignored_names, weight=weight),
    )


def _read_declarations(path: Path, options: ReadOptions) -> tuple[list[ColumnDeclaration], str]:
    stem = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    for names_path in (stem.with_suffix(".c45-names"), stem.with_suffix(".names")):
        if names_path.is_file() and (
            declarations := _parse_names_file(read_text(names_path, options.encoding))
        ):
            return declarations
    return [], ""


def _parse_names_file(text: str) -> tuple[list[ColumnDeclaration], str] | None:
    """Return the declarations and target name, or None for prose, as in many .names files."""
    entries = [entry.strip() for entry in _ENTRY_END.split(_COMMENT.sub("", text)) if entry.strip()]
    # C5.0's computed attributes have no column.
    parts = [_split_unescaped(entry, ":") for entry in entries if ":=" not in entry]
    if len(parts) < 2 or len(parts[0]) != 1 or any(len(part) != 2 for part in parts[1:]):
        return None
    definitions = [(_unescape_text(name), definition) for name, definition in parts[1:]]
    selections = {
        name: {*map(_unescape_text, _split_unescaped(definition, ","))}
        for name, definition in definitions
        if name in _SELECTION_KEYWORDS
    }
    columns = [
        _parse_declaration(name, definition)
        for name, definition in definitions
        if name not in _SELECTION_KEYWORDS
    ]
    names = {column.name for column in columns}
    target = _unescape_text(entries[0])
    if len(names) < len(columns):
        return None
    # C5.0 may name an attribute as the target, where C4.5 lists the classes.
    if target not in names:
        target = next(name for name in ("class", "target", "the class") if name not in names)
        columns.append(_parse_declaration(target, entries[0]))
    included = selections.get(_SELECTION_KEYWORDS[0], names)
    excluded = selections.get(_SELECTION_KEYWORDS[1], set())
    used_names = (included - excluded) | {target}
    columns = [
        column if column.name in used_names else column._replace(is_ignored=True)
        for column in columns
    ]
    return columns, target


def _parse_declaration(name: str, text: str) -> ColumnDeclaration:
    keyword = text.strip().lower()
    if keyword == "time":
        return ColumnDeclaration(name, DURATION_TYPE)
    if keyword in _KINDS or keyword == "ignore":
        column_type = ColumnType.parse(_KINDS.get(keyword, "string"))
        return ColumnDeclaration(name, column_type, is_ignored=keyword in ("ignore", "label"))
    items = [] if re.fullmatch(r"discrete +\d+", keyword) else _split_unescaped(text, ",")
    categories = (_unescape_text(item).removeprefix("[ordered]").strip() for item in items)
    return ColumnDeclaration(name, ColumnType("nominal"), tuple(dict.fromkeys(categories)))


def _split_unescaped(text: str, separator: str) -> list[str]:
    return re.split(rf"(?<!\\){separator}", text)


def _unescape_text(text: str) -> str:
    return " ".join(re.sub(r"\\(.)", r"\1", text).split())
