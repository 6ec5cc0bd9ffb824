"""The options that file readers take, and the contents that they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matai.base.arrays import Floats
from matai.columns.schema import Attribute, find_column, match_columns
from matai.columns.table import Table
from matai.data.roles import Roles


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns to read from new rows, as they were in training. Others are not validated."""

    attributes: Sequence[Attribute]
    target: Attribute
    # The target's position, which is used if the file has another name for it.
    target_position: int | None = None
    # Columns to return as unparsed text, instead of `attributes`.
    verbatim_names: Sequence[str] = ()

    def match_names(self, names: Sequence[str]) -> dict[int, Attribute]:
        """Return the attribute of each expected column, keyed by its index in `names`."""
        if self.verbatim_names:
            indices = (find_column(names, name) for name in self.verbatim_names)
            return {index: Attribute(names[index], "string") for index in indices}
        index_by_name = match_columns(names, (attribute.name for attribute in self.attributes))
        matches = {
            index_by_name[attribute.name]: attribute
            for attribute in self.attributes
            if attribute.name in index_by_name
        }
        if self.target_position and self.target.name not in index_by_name:
            matches.setdefault(find_column(names, self.target_position), self.target)
        return matches


@dataclass(frozen=True)
class ReadOptions:
    """The settings of `load` that affect parsing, and the columns that a model expects."""

    types: Mapping[str | int, str] = field(default_factory=dict)
    ignore: Sequence[str | int] = ()
    missing: Sequence[str] = ()
    header: bool | None = None
    separator: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    expected_columns: ExpectedColumns | None = None
    decimal: str | None = None


class FileContents(NamedTuple):
    """A file's columns, with any roles and row weights that it declares."""

    table: Table
    roles: Roles = Roles(has_declared_types=False)
    weights: Floats | None = None
