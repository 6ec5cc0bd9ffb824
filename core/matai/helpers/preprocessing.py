"""Column statistics, scaling, encoding and naming."""

from matai.base.rounding import is_constant_range
from matai.columns.categories import encode_categories
from matai.components.filter import make_unique_names
from matai.data.derivation import adopt_columns, gather_columns
from matai.preprocessing.columns import iter_finite_values, iter_stored_columns
from matai.preprocessing.encoding import find_indicator_columns
from matai.preprocessing.scaling import RangeScaler, scale_in_place
from matai.preprocessing.statistics import (
    compute_mean_or_mode,
    compute_weighted_mean,
    compute_weighted_std,
    find_binary_scale,
    find_finite_ranges,
)
from matai.trees.binning import assign_greedy_bins, compute_quantile_cuts

__all__ = [
    "RangeScaler",
    "adopt_columns",
    "assign_greedy_bins",
    "compute_mean_or_mode",
    "compute_quantile_cuts",
    "compute_weighted_mean",
    "compute_weighted_std",
    "encode_categories",
    "find_binary_scale",
    "find_finite_ranges",
    "find_indicator_columns",
    "gather_columns",
    "is_constant_range",
    "iter_finite_values",
    "iter_stored_columns",
    "make_unique_names",
    "scale_in_place",
]
