"""Text and HTML summaries of a dataset."""

from typing import Protocol

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.tables import format_html_table, format_text_table
from matai.base.text import escape_control_characters, format_count, truncate_middle
from matai.columns.schema import Attribute, Schema
from matai.data.identifiers import has_identifier_values, is_identifier_candidate

TableContents = tuple[list[str], list[list[str]]]

_BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"
_BIN_COUNT = 10
_MAX_LISTED_CLASSES = 30
_HEADERS = ["Attribute", "Type", "Missing", "Values", "Histogram"]


class DatasetLike(Protocol):
    """The members of `Dataset` that a summary reads."""

    @property
    def name(self) -> str: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def attributes(self) -> tuple[Attribute, ...]: ...
    @property
    def group(self) -> Attribute | None: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def counts(self) -> Floats | None: ...
    def column(self, name: str) -> Floats: ...


class DatasetSummary:
    """The attributes and class distribution of `data`, as tables."""

    def __init__(self, data: DatasetLike) -> None:
        self._data = data
        self._target = data.schema.target
        counts = np.ones(len(data.weights)) if data.counts is None else data.counts
        self._is_weighted = bool((data.weights != counts).any())

    def to_text(self) -> str:
        tables = [
            format_text_table(*table)
            for table in (self._build_attribute_table(22), *self._build_class_tables(44))
        ]
        return "\n\n".join([escape_control_characters(self._format_heading()), *tables])

    def to_html(self) -> str:
        classes = "".join(format_html_table(*table) for table in self._build_class_tables(120))
        return format_html_table(*self._build_attribute_table(60), self._format_heading()) + classes

    def _format_heading(self) -> str:
        data = self._data
        row_count = format_count(len(data.weights), "row")
        shape = f"{row_count}, {format_count(len(data.attributes), 'attribute')}"
        if data.counts is not None:
            shape += f", standing for {format_count(int(data.counts.sum()), 'case')}"
        if self._is_weighted:
            shape += f", total weight {data.weights.sum():g}"
        return f"{data.name}: {shape}. Target: {self._target.name} ({data.schema.task})."

    def _build_attribute_table(self, max_width: int) -> TableContents:
        data = self._data
        rows = []
        used_names = {attribute.name for attribute in (*data.schema.features, self._target)}
        for attribute in data.attributes:
            values = data.column(attribute.name)
            observed = values[~np.isnan(values)]
            kind: str = "ordinal" if attribute.is_ordinal else attribute.kind
            if attribute.name not in used_names:
                kind = "group" if attribute == data.group else "ignored"
            elif is_identifier_candidate(attribute) and has_identifier_values(attribute, observed):
                kind = "identifier"
            name = truncate_middle(escape_control_characters(attribute.name), max_width)
            value_range = _format_range(attribute, observed)
            missing_count = f"{len(values) - len(observed):,}"
            histogram = _format_histogram(attribute, observed)
            rows.append(
                [name, kind, missing_count, truncate_middle(value_range, max_width + 2), histogram]
            )
        return _HEADERS, rows

    def _build_class_tables(self, max_width: int) -> list[TableContents]:
        data = self._data
        classes = self._target.labels
        if not (0 < len(classes) <= _MAX_LISTED_CLASSES and self._target in data.attributes):
            return []
        codes = np.nan_to_num(data.column(self._target.name), nan=len(classes)).astype(np.intp)
        counts = np.bincount(codes, data.counts, len(classes) + 1)[:-1]
        weights = np.bincount(codes, data.weights, len(classes) + 1)[:-1]
        fractions = weights / (weights.sum() or 1)
        rows = [
            [
                truncate_middle(escape_control_characters(label), max_width),
                f"{count:,.0f}",
                f"{fraction:.1%}",
                "█" * round(16 * fraction),
            ]
            for label, count, fraction in zip(classes, counts, fractions, strict=True)
        ]
        count_header = "Rows" if data.counts is None else "Cases"
        return [
            (["Class", count_header, "Weighted share" if self._is_weighted else "Share", ""], rows)
        ]


def _format_range(attribute: Attribute, observed: Floats) -> str:
    if attribute.has_labels:
        return format_count(len(attribute.labels), "label")
    if not len(observed):
        return ""
    bounds = observed.min(), observed.max()
    if attribute.kind == "date":
        return " to ".join(attribute.format_value(bound)[:10] for bound in bounds)
    return " to ".join(f"{bound:.6g}" for bound in bounds)


def _format_histogram(attribute: Attribute, observed: Floats) -> str:
    observed = observed[np.isfinite(observed)]
    if not len(observed) or attribute.kind == "string":
        return ""
    counts: Array
    if attribute.has_labels:
        counts = np.bincount(observed.astype(np.intp), minlength=len(attribute.labels))
        counts = counts if len(counts) <= _BIN_COUNT else np.sort(counts)[::-1][:_BIN_COUNT]
    else:
        half_offsets = observed / 2 - observed.min() / 2
        bin_indices = (half_offsets / (half_offsets.max() or 1) * _BIN_COUNT).astype(np.intp)
        counts = np.bincount(np.minimum(bin_indices, _BIN_COUNT - 1), minlength=_BIN_COUNT)
    return "".join(_BAR_CHARACTERS[int(height)] for height in np.ceil(8 * counts / counts.max()))
