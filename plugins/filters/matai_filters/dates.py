"""Splitting dates into calendar components."""

from typing import ClassVar

import numpy as np

import matai
from matai import Attribute, Floats
from matai.helpers.preprocessing import make_unique_names

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _extract_date_parts(milliseconds: Floats) -> dict[str, Floats]:
    is_valid = np.abs(milliseconds) < 9e15
    timestamps = (
        np.floor(np.where(is_valid, milliseconds, 0)).astype(np.int64).astype("datetime64[ms]")
    )
    days = timestamps.astype("datetime64[D]")
    months = timestamps.astype("datetime64[M]")
    parts = {
        "year": months.astype(np.int64) // 12 + 1970,
        "month": months.astype(np.int64) % 12 + 1,
        "day": (days - months).astype(np.int64) + 1,
        # 1970 began on a Thursday.
        "weekday": (days.astype(np.int64) + 3) % 7,
        "hour": (timestamps - days).astype(np.int64) // 3_600_000,
    }
    return {name: np.where(is_valid, values, np.nan) for name, values in parts.items()}


class DatePartsTransform(matai.Transform):
    stored_name = "Calendar"
    stored_field_names: ClassVar = {"output_names": "names"}

    # By date column and then by part: the output column's name.
    output_names: dict[str, dict[str, str]]
    # False in older model files, whose parts are in UTC.
    uses_local_time: bool = False

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        columns = {}
        for date, names in self.output_names.items():
            times = data.get_local_times(date) if self.uses_local_time else data.column(date)
            parts = _extract_date_parts(times)
            for part, name in names.items():
                key = Attribute(name, "nominal", WEEKDAYS) if part == "weekday" else Attribute(name)
                columns[key] = parts[part]
        return data.ignoring(self.output_names).with_columns(columns)

    def describe(self) -> str:
        return "; ".join(
            f"{date} as {', '.join(parts)}" for date, parts in self.output_names.items()
        )


class DateParts(matai.Filter):
    """Replaces each date by its year, month, day, weekday and hour.

    They are taken from the local time, as written in the data. The hour is omitted if it is 0 in
    every training row.
    """

    name = "date_parts"
    supervised = False

    def preserves_order(self, feature: Attribute) -> bool:
        return feature.kind != "date"

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        names = {}
        for date in (feature.name for feature in data.features if feature.kind == "date"):
            values_by_part = _extract_date_parts(data.get_local_times(date))
            parts = [
                part
                for part in values_by_part
                if part != "hour" or (values_by_part[part] > 0).any()
            ]
            unique_names = make_unique_names((f"{date} {part}" for part in parts), data)
            names[date] = dict(zip(parts, unique_names, strict=True))
        return DatePartsTransform(output_names=names, uses_local_time=True) if names else None
