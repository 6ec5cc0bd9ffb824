"""Discretization of numeric features into intervals."""

from functools import cached_property, lru_cache, partial
from itertools import accumulate, pairwise
from typing import ClassVar, Literal

import numpy as np

import matai
from matai import Attribute, Floats
from matai.helpers.arrays import Longs
from matai.helpers.batches import BatchFilter
from matai.helpers.formatting import format_count
from matai.helpers.models import require_array
from matai.helpers.preprocessing import adopt_columns, compute_quantile_cuts, iter_finite_values

# The attribute of a column with more cuts than this is not cached.
MAX_CACHED_CUTS = 20


def assign_intervals(cuts: Floats, values: Floats) -> Floats:
    """Return the index of each of `values` among the intervals between `cuts`, or NaN."""
    return np.where(np.isnan(values), np.nan, cuts.searchsorted(values))


def _format_interval_labels(cuts: Floats) -> tuple[str, ...]:
    if not len(cuts):
        return ("any",)
    edges = [f"{cut:.12g}" for cut in cuts.tolist()]
    if len(set(edges)) < len(edges):
        edges = [repr(cut) for cut in cuts.tolist()]
    inner_labels = [f"({low}, {high}]" for low, high in pairwise(edges)]
    return (f"<= {edges[0]}", *inner_labels, f"> {edges[-1]}")


def _build_attribute(name: str, cut_bytes: bytes) -> Attribute:
    return Attribute(name, "nominal", _format_interval_labels(np.frombuffer(cut_bytes)), version=1)


# Most cuts recur in other folds, and formatting them takes longer than finding them.
_get_cached_attribute = lru_cache(4096)(_build_attribute)


class DiscretizeTransform(matai.Transform):
    """Ascending cut points by feature name. A value equal to a cut is in the lower interval."""

    stored_name = "Intervals"
    stored_field_names: ClassVar = {"cut_points": "cuts"}

    cut_points: dict[str, Floats]

    @cached_property
    def _output_attributes(self) -> list[Attribute]:
        return [
            _get_cached_attribute(name, cuts.tobytes())
            if len(cuts) <= MAX_CACHED_CUTS
            else _build_attribute(name, cuts.tobytes())
            for name, cuts in self.cut_points.items()
        ]

    @cached_property
    def concatenated_cuts(self) -> tuple[Floats, Longs]:
        """Every feature's cuts in one array, and the offset of each feature's."""
        arrays = self.cut_points.values()
        offsets = np.array([0, *accumulate(map(len, arrays))], np.int64)
        return np.concatenate([np.empty(0), *arrays]), offsets

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        if data.is_sparse:
            encoders = (partial(assign_intervals, cuts) for cuts in self.cut_points.values())
            return data.with_columns(dict(zip(self._output_attributes, encoders, strict=True)))
        from matai_filters.intervals import compute_intervals

        intervals = compute_intervals(data, *self.concatenated_cuts)
        return adopt_columns(data, self._output_attributes, intervals)

    def check(self, schema: matai.Schema) -> None:
        for name, cuts in self.cut_points.items():
            require_array(cuts, np.float64, (np.size(cuts),), name)

    def apply_sql(self, query: matai.Query, cells: dict[str, str]) -> dict[str, str]:
        expressions = {
            name: query.build_bin_index(cells[name], cuts.tolist())
            for name, cuts in self.cut_points.items()
        }
        return cells | {name: query.define(expression) for name, expression in expressions.items()}

    def describe(self) -> str:
        discretized_count = sum(len(cuts) > 0 for cuts in self.cut_points.values())
        column_count = format_count(len(self.cut_points), "numeric column")
        return f"{discretized_count:,} of {column_count} cut into intervals"


class Discretize(BatchFilter):
    """Discretizes numeric features into intervals.

    mdl is Fayyad and Irani's method (1993), and Weka's supervised Discretize: it recursively takes
    the cut with the highest information gain, while the gain exceeds the cut's description length.
    width and frequency make `bins` intervals of equal width, or of about equal weight.
    """

    name = "discretize"
    default_for = ("numeric",)

    method: Literal["mdl", "width", "frequency"] = matai.param(
        "mdl", "How to choose the cuts. mdl needs classes."
    )
    bins: int = matai.param(
        10, "The number of intervals, for width and frequency.", ge=2, le=10_000
    )

    def is_supervised(self) -> bool:
        return self.method == "mdl"

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        if self.method == "mdl" and not data.classes:
            return "needs classes for mdl, but not for width or frequency"
        return None

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        if data.schema.nominal_mask.all():
            return None
        if self.method == "mdl":
            from matai_filters.contingency import compute_contingency_statistics

            statistics = compute_contingency_statistics(
                data, counts_cuts=False, scores_nominal=False
            )
            spans = pairwise(statistics.cut_offsets.tolist())
            cut_points = {
                feature.name: statistics.cut_points[start:end]
                for feature, (start, end) in zip(data.features, spans, strict=True)
                if not feature.has_labels
            }
        else:
            cut_points = {
                feature.name: self._compute_unsupervised_cuts(values, weights)
                for feature, values, weights in iter_finite_values(data)
                if not feature.has_labels
            }
        return DiscretizeTransform(cut_points=cut_points)

    def make_transform_key(self, transform: DiscretizeTransform) -> tuple[bytes, bytes]:
        cuts, offsets = transform.concatenated_cuts
        return cuts.tobytes(), offsets.tobytes()

    def _compute_unsupervised_cuts(self, values: Floats, weights: Floats) -> Floats:
        if self.method == "width":
            return compute_equal_width_cuts(values, self.bins)
        return compute_quantile_cuts(values, weights, self.bins)


def compute_equal_width_cuts(values: Floats, bin_count: int) -> Floats:
    """Return the cut points that divide the range of `values` into `bin_count` equal intervals."""
    low = values.min(initial=np.inf)
    high = values.max(initial=-np.inf)
    if low >= high:
        return np.empty(0)
    # Halving first prevents overflow.
    half_width = high / bin_count / 2 - low / bin_count / 2
    return np.unique(2 * (low / 2 + np.arange(1, bin_count) * half_width))


FILTERS = [Discretize]
