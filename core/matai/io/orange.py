"""Reading Orange headers, which declare column types and roles in text and Excel files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from matai.base.user_warnings import suppress_warnings
from matai.columns.conversion import with_declared_categories
from matai.columns.schema import rename_duplicates
from matai.columns.table import Table
from matai.columns.type_inference import UNKNOWN_TYPE, ColumnType
from matai.data.roles import Roles
from matai.io.grid import NumberedRow, build_table_from_grid, find_grid
from matai.io.options import FileContents, ReadOptions

_KINDS = {"c": "numeric", "continuous": "numeric", "n": "numeric", "numeric": "numeric"}
_KINDS |= {"d": "nominal", "discrete": "nominal", "categorical": "nominal"}
_KINDS |= {"s": "string", "string": "string", "text": "string", "t": "date", "time": "date"}
_FLAGS = re.compile(r"(?:(?:c|class|m|meta|i|ignore|w|weight|[^=]+=\S*)(?: +|\Z))*")
_PREFIX = re.compile(r"([cmiw][CDSTN]?|[CDSTN][cmiw]?)#(.+)")
_CATEGORY_SEPARATOR = re.compile(r"(?<!\\) +")


class _Header(NamedTuple):
    names: list[str]
    types: list[str]
    flags: list[str]
    line_count: int


def read_sheet(
    rows: Iterator[NumberedRow],
    options: ReadOptions,
    separator: str = "",
    is_orange_format: bool = False,
) -> FileContents:
    """Read rows of cells, applying an Orange header if they have one.

    Unless `is_orange_format`, a header must be unmistakable, since ordinary data can resemble one.
    """
    first_rows = list(islice(rows, 3))
    lines = [[cell.strip() for cell in cells] for _, cells in first_rows]
    header = None
    if lines and options.header is not False:
        header = _parse_three_lines(lines, is_orange_format)
        header = header or _parse_prefixes(lines[0], is_orange_format)
    if header is None:
        grid = find_grid(chain(first_rows, rows), options, separator)
        return FileContents(build_table_from_grid(grid, options))
    names_row = (first_rows[0][0], list(header.names))
    rows = chain([names_row], first_rows[header.line_count :], rows)
    return _read_with_header(rows, header, options, separator)


def _parse_three_lines(lines: list[list[str]], is_orange_format: bool) -> _Header | None:
    if len(lines) < 3:
        return None
    names = lines[0]
    types, flags = (cells + [""] * (len(names) - len(cells)) for cells in lines[1:])
    if not all(word in _KINDS or " " in word or not word for word in types):
        return None
    if not all(map(_FLAGS.fullmatch, flags)):
        return None
    if is_orange_format:
        is_header = any(word in _KINDS for word in types) or any(flags)
    else:
        has_roles = not {"class", "meta"}.isdisjoint(" ".join(flags).split())
        has_types = not {"continuous", "discrete"}.isdisjoint(types)
        is_header = has_roles or has_types or (set(types) <= set(_KINDS) and not all(flags))
    return _Header(names, types, flags, 3) if is_header else None


def _parse_prefixes(cells: list[str], is_orange_format: bool) -> _Header | None:
    matches = [_PREFIX.fullmatch(cell) for cell in cells]
    prefixes = [match[1] if match else "" for match in matches]
    # One prefix may be an ordinary name, such as "C# experience".
    distinct_prefixes = set(prefixes) - {""}
    is_distinctive = len(distinct_prefixes) > 1 or any(len(prefix) > 1 for prefix in prefixes)
    if not (is_distinctive or (is_orange_format and distinct_prefixes)):
        return None
    return _Header(
        names=[match[2] if match else cell for match, cell in zip(matches, cells, strict=True)],
        types=["".join(filter(str.isupper, prefix)).lower() for prefix in prefixes],
        flags=["".join(filter(str.islower, prefix)) for prefix in prefixes],
        line_count=1,
    )


def _read_with_header(
    rows: Iterator[NumberedRow], header: _Header, options: ReadOptions, separator: str
) -> FileContents:
    with suppress_warnings():
        names = rename_duplicates(header.names)
    types = header.types
    flags = header.flags

    def find_flagged_names(*roles: str) -> list[str]:
        return [
            name for name, flag in zip(names, flags, strict=False) if {*flag.split()} & {*roles}
        ]

    options = replace(options, missing=[*options.missing, "~"])
    grid = find_grid(rows, replace(options, header=True), separator)
    if options.expected_columns:
        return FileContents(build_table_from_grid(grid, options))
    ignored = find_flagged_names("m", "meta", "i", "ignore")
    kinds = dict(zip(names, types, strict=False))
    declared_types = [kinds.get(name, "") for name in grid.names]
    table = build_table_from_grid(
        grid,
        replace(options, ignore=[*options.ignore, *ignored]),
        {index: _parse_column_type(type_text) for index, type_text in enumerate(declared_types)},
    )
    targets = find_flagged_names("c", "class")
    roles = Roles(
        declared_targets=targets,
        ignore=ignored,
        weight=next(iter(find_flagged_names("w", "weight")), None),
        has_declared_types=all(kinds[name] for name in targets or names[-1:]),
    )
    categories = map(_parse_categories, declared_types)
    columns = map(with_declared_categories, table.columns, categories, strict=True)
    return FileContents(Table(columns), roles)


def _parse_column_type(type_text: str) -> ColumnType:
    return ColumnType.parse(_KINDS.get(type_text, "nominal")) if type_text else UNKNOWN_TYPE


def _parse_categories(type_text: str) -> list[str]:
    categories = (
        _CATEGORY_SEPARATOR.split(type_text) if type_text and type_text not in _KINDS else []
    )
    return list(dict.fromkeys(category.replace("\\ ", " ") for category in categories))
