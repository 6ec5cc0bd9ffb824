"""Conversion to and from the dictionaries of liac-arff."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from matai.base.errors import DataError, quote_text
from matai.columns.column import Column
from matai.columns.limits import check_shape
from matai.columns.schema import Attribute
from matai.columns.table import Table


def build_table_from_liac(contents: Mapping[str, Any]) -> Table:
    """Return a table from liac-arff's `contents`.

    Rows are dense lists or sparse dictionaries, and categories are text or codes.
    """
    declarations = contents["attributes"]
    rows = list(contents["data"])
    check_shape(len(rows), len(declarations))
    for row_number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) and len(row) != len(declarations):
            raise DataError(
                f"Row {row_number} has {len(row)} values for {len(declarations)} attributes. "
                "Load the file with liac-arff's DENSE or LOD return type."
            )
    columns = (
        _build_column(
            name,
            kind,
            [row.get(index, 0) if isinstance(row, Mapping) else row[index] for row in rows],
        )
        for index, (name, kind) in enumerate(declarations)
    )
    return Table(columns)


def _build_column(name: str, kind: str | list[str], values: list[Any]) -> Column:
    if not isinstance(kind, str):
        attribute = Attribute(
            name, "nominal", tuple("?" if category is None else category for category in kind)
        )
    elif kind.upper() == "STRING":
        values = ["" if value == 0 else value for value in values]
        texts = dict.fromkeys(value for value in values if value is not None)
        attribute = Attribute(name, "string", tuple(texts), undeclared_count=len(texts))
    else:
        attribute = Attribute(name)
    try:
        if attribute.has_labels:
            codes: dict[Any, Any] = {code: code for code in range(len(attribute.labels))}
            codes |= attribute.category_codes
            codes[None] = None
            values = [codes[value] for value in values]
        return Column(attribute, np.array(values, np.float64))
    except (KeyError, ValueError) as error:
        raise DataError(
            f"Attribute {quote_text(name)} has a value that its type does not allow ({error}). "
            "Correct the value or the declaration."
        ) from None


def convert_table_to_liac(table: Table, name: str) -> dict[str, Any]:
    """Return `table` as a liac-arff dictionary with the relation `name`."""
    declarations: list[tuple[str, Any]] = []
    columns = []
    for column in table.columns:
        attribute = column.attribute
        is_numeric = attribute.kind == "numeric"
        kind = "NUMERIC" if is_numeric else "STRING"
        declarations.append(
            (attribute.name, list(attribute.labels) if attribute.kind == "nominal" else kind)
        )
        values: list[Any] = []
        for value in column.values.tolist():
            if np.isnan(value):
                values.append(None)
            else:
                values.append(value if is_numeric else attribute.format_value(value))
        columns.append(values)
    rows = [list(row) for row in zip(*columns, strict=True)]
    return {"relation": name, "description": "", "attributes": declarations, "data": rows}
