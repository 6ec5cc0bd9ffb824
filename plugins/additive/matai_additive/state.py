"""The structs of the boosting kernels.

Bags are boosted in groups of `LANE_COUNT`, one per SIMD lane: all bags share a row's bin, so one
vector operation serves a whole group. An out-of-bag row has a weight of 0 in its lane.
"""

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import Struct

REGRESSION, BINARY, MULTICLASS = range(3)
LANE_COUNT = 4
# Consecutive updates of one bin form a dependency chain, so rows rotate over sub-histograms.
SUBHISTOGRAM_COUNT = 4


class BinnedTerms(Struct):
    """Term t has the bins `bin_offsets[t]:bin_offsets[t + 1]`, in a grid of `width[t]` columns."""

    term_count: int
    bin_offsets: Ints
    width: Ints
    # -1 or 1 for a monotone term, and otherwise 0.
    monotone_sign: Ints
    is_categorical: Ints
    # `[term, row]`.
    bin_indices: Ints
    row_count: int
    targets: Floats
    task: int
    output_count: int
    learning_rate: float


class BagGroup(Struct):
    """The state of `bag_count` bags. The remaining lanes have no weight, and never change."""

    bag_count: int
    # `[row, lane]`.
    weights: Floats
    # `[row, output, lane]`: raw scores in regression. In classification, their exponentials, which
    # a step multiplies, so that `exp` is evaluated per bin instead of per row.
    predictions: Floats
    # By lane.
    random_states: Longs
    # `[bin, output, lane]`.
    values: Floats
    # For the current term, `[bin, output, gradient or Hessian, lane]`.
    histogram: Floats
    # For the current term, `[bin, output, lane]`: the update to `values`, and to `predictions`.
    step: Floats
    prediction_step: Floats
