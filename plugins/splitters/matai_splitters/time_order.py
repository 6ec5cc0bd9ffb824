"""Checking that the row order is chronological, when no time column is specified."""

import re
from typing import Literal

import numpy as np

import matai
from matai.helpers.formatting import quote_text

ROW_ORDER = "rows"

Direction = Literal["ascending", "descending", "unordered"]

_TIMESTAMP_NAME = re.compile(r"(.*[ _.-])?(date|datetime|timestamp)|year", re.IGNORECASE)
# These also name durations and cyclic features, so only a descending order is evidence.
_TIME_UNIT_NAME = re.compile(
    r"(.*[ _.-])?(time|epoch|year|quarter|month|week|day|hour|period)|t", re.IGNORECASE
)
# Categories such as 2023-04 and 2023Q2, whose sort order is chronological.
_PERIOD_CATEGORY = re.compile(r"(19|20)\d\d([-/.]\d\d|[- ]?(Q\d|[MW]\d\d))")


def infer_time_column(data: matai.Dataset) -> str | None:
    """Return a date column in descending order, or None if the row order is usable.

    Raise `DataError` if a column contradicts the row order and cannot safely replace it.
    """
    attributes = [attribute for attribute in data.attributes if attribute.name != data.target.name]
    dates = _get_directions(data, [column for column in attributes if column.kind == "date"])
    if "descending" in dates.values() and "ascending" not in dates.values():
        return next(name for name, direction in dates.items() if direction == "descending")

    originals = [attribute for attribute in attributes if not attribute.version]
    directions = dates or _get_directions(data, list(filter(_is_timestamp, originals)))
    conflicts = [name for name, direction in directions.items() if direction == "descending"]
    if not conflicts and "ascending" not in directions.values():
        conflicts = list(directions)
    if not directions:
        units = _get_directions(data, list(filter(_is_time_unit, originals)))
        conflicts = [name for name, direction in units.items() if direction == "descending"]
    if conflicts:
        raise matai.DataError(
            f"The rows of {data.name} are not in ascending order of {quote_text(conflicts[0])}, "
            "so time_series could train on the future. Set its `time` to the column of times, "
            f"or to `{ROW_ORDER}` if the row order is chronological."
        )
    return None


def _is_timestamp(attribute: matai.Attribute) -> bool:
    if attribute.kind == "nominal":
        is_sorted = list(attribute.labels) == sorted(attribute.labels)
        return is_sorted and all(map(_PERIOD_CATEGORY.fullmatch, attribute.labels))
    return attribute.kind == "numeric" and _TIMESTAMP_NAME.fullmatch(attribute.name) is not None


def _is_time_unit(attribute: matai.Attribute) -> bool:
    return attribute.kind == "numeric" and _TIME_UNIT_NAME.fullmatch(attribute.name) is not None


def _get_directions(data: matai.Dataset, attributes: list[matai.Attribute]) -> dict[str, Direction]:
    """Return the sort direction of each column that is not constant."""
    directions: dict[str, Direction] = {}
    for attribute in attributes:
        values = data.column(attribute.name)
        values = values[np.isfinite(values)]
        # A column of mostly zeros counts a word such as "year".
        if attribute.kind == "numeric" and 2 * np.count_nonzero(values) < len(values):
            continue
        has_increase = (values[1:] > values[:-1]).any()
        has_decrease = (values[1:] < values[:-1]).any()
        if has_increase and has_decrease:
            directions[attribute.name] = "unordered"
        elif has_increase:
            directions[attribute.name] = "ascending"
        elif has_decrease:
            directions[attribute.name] = "descending"
    return directions
