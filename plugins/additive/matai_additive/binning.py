"""The bins of a feature, for its main effect and for its pair terms."""

from dataclasses import replace

import numpy as np

from matai import Attribute, Floats
from matai.helpers.preprocessing import compute_quantile_cuts
from matai_additive.model import FeatureBinning, Term

MAX_PAIR_BINS = 8


def bin_feature(
    feature_index: int, feature: Attribute, values: Floats, weights: Floats, max_bins: int
) -> FeatureBinning:
    """Return the binning of `feature`, at `feature_index`, from its `values` and their `weights`.

    A categorical feature has a bin per category, and a numeric one about `max_bins` quantile bins.
    """
    if not feature.has_labels:
        return _bin_numeric_feature(feature_index, values, weights, max_bins)
    category_count = len(feature.labels)
    return FeatureBinning(
        feature=feature_index,
        bin_count=category_count + 1,
        bin_edges=np.empty(0),
        category_bins=np.arange(category_count, dtype=np.int32),
    )


def build_pair_binning(main_term: Term, values: Floats, weights: Floats) -> FeatureBinning:
    """Return a coarser binning of the feature of `main_term`, from its `values` and `weights`.

    Categories are grouped in the order of their main effects.
    """
    (binning,) = main_term.binnings
    if len(binning.bin_edges):
        return _bin_numeric_feature(binning.feature, values, weights, MAX_PAIR_BINS)
    categories = np.flatnonzero(main_term.weights[:-1])
    order = categories[np.argsort(main_term.values[categories, -1].round(9), kind="stable")]
    bin_count = min(len(order), MAX_PAIR_BINS)
    category_bins = np.full(binning.bin_count - 1, bin_count, np.int32)
    category_bins[order] = np.arange(len(order)) * bin_count // max(len(order), 1)
    return replace(binning, bin_count=bin_count + 1, category_bins=category_bins)


def _bin_numeric_feature(
    feature_index: int, values: Floats, weights: Floats, max_bins: int
) -> FeatureBinning:
    is_present = ~np.isnan(values)
    present_values = values[is_present]
    cuts = compute_quantile_cuts(present_values, weights[is_present], max_bins, rule="ceiling")
    if len(present_values):
        bin_edges = np.concatenate([[present_values.min()], cuts, [present_values.max()]])
    else:
        bin_edges = np.zeros(2)
    return FeatureBinning(
        feature=feature_index,
        bin_count=len(bin_edges),
        bin_edges=bin_edges,
        category_bins=np.empty(0, np.int32),
    )
