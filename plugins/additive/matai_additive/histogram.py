"""The loops over rows: updating predictions, and summing gradients and Hessians by bin."""

from matai import Floats
from matai.helpers.arrays import Ints
from matai.kernels import broadcast4, helper, inlined, load_vector4, offset_pointer, store_vector
from matai_additive.state import (
    BINARY,
    LANE_COUNT,
    MULTICLASS,
    REGRESSION,
    SUBHISTOGRAM_COUNT,
    BagGroup,
    BinnedTerms,
)

# With fewer rows per bin, clearing and merging sub-histograms costs more than it saves.
MIN_ROWS_PER_SUBHISTOGRAM_BIN = 32


@inlined
def _accumulate_row(
    task: int,
    row: int,
    step: Floats,
    sums: Floats,
    predictions: Floats,
    weights: Floats,
    target: float,
) -> None:
    """Apply `step` to the single output of `row`, and add its derivatives to the bin `sums`."""
    prediction = load_vector4(predictions, row * LANE_COUNT)
    weight = load_vector4(weights, row * LANE_COUNT)
    if task == REGRESSION:
        prediction = prediction + load_vector4(step, 0)
        store_vector(predictions, row * LANE_COUNT, prediction)
        hessian = weight
    else:
        odds = prediction * load_vector4(step, 0)
        store_vector(predictions, row * LANE_COUNT, odds)
        prediction = odds / (odds + 1.0)
        hessian = weight * (prediction * (broadcast4(1.0) - prediction))
    store_vector(sums, 0, load_vector4(sums, 0) + weight * (broadcast4(target) - prediction))
    store_vector(sums, LANE_COUNT, load_vector4(sums, LANE_COUNT) + hessian)


@inlined
def _accumulate_single_output(
    terms: BinnedTerms,
    group: BagGroup,
    task: int,
    step_bins: Ints,
    histogram_bins: Ints,
    subhistogram_stride: int,
) -> None:
    predictions = group.predictions
    weights = group.weights
    targets = terms.targets
    steps = group.prediction_step
    histogram = group.histogram
    block_count = terms.row_count // SUBHISTOGRAM_COUNT
    for block in range(block_count):
        for subhistogram in range(SUBHISTOGRAM_COUNT):
            row = block * SUBHISTOGRAM_COUNT + subhistogram
            step = offset_pointer(steps, step_bins[row] * LANE_COUNT)
            sums = offset_pointer(histogram, subhistogram * subhistogram_stride)
            sums = offset_pointer(sums, histogram_bins[row] * 2 * LANE_COUNT)
            _accumulate_row(task, row, step, sums, predictions, weights, targets[row])
    for row in range(block_count * SUBHISTOGRAM_COUNT, terms.row_count):
        step = offset_pointer(steps, step_bins[row] * LANE_COUNT)
        sums = offset_pointer(histogram, histogram_bins[row] * 2 * LANE_COUNT)
        _accumulate_row(task, row, step, sums, predictions, weights, targets[row])


@inlined
def _accumulate_multiclass(
    terms: BinnedTerms, group: BagGroup, step_bins: Ints, histogram_bins: Ints
) -> None:
    stride = terms.output_count * LANE_COUNT
    for row in range(terms.row_count):
        predictions = offset_pointer(group.predictions, row * stride)
        step = offset_pointer(group.prediction_step, step_bins[row] * stride)
        sums = offset_pointer(group.histogram, histogram_bins[row] * 2 * stride)
        odds_sum = broadcast4(0.0)
        for output in range(terms.output_count):
            slot = output * LANE_COUNT
            odds = load_vector4(predictions, slot) * load_vector4(step, slot)
            store_vector(predictions, slot, odds)
            odds_sum += odds
        scale = broadcast4(1.0) / odds_sum
        weight = load_vector4(group.weights, row * LANE_COUNT)
        for output in range(terms.output_count):
            probability = load_vector4(predictions, output * LANE_COUNT) * scale
            hessian = weight * probability * (broadcast4(1.0) - probability)
            slot = 2 * output * LANE_COUNT
            store_vector(sums, slot, load_vector4(sums, slot) - weight * probability)
            store_vector(sums, slot + LANE_COUNT, load_vector4(sums, slot + LANE_COUNT) + hessian)
        slot = 2 * int(terms.targets[row]) * LANE_COUNT
        store_vector(sums, slot, load_vector4(sums, slot) + weight)


@helper
def apply_step_and_build_histogram(
    terms: BinnedTerms, group: BagGroup, step_term: int, histogram_term: int
) -> None:
    """Apply the step of `step_term`, and build the histogram of `histogram_term`, in one loop."""
    step_bins = offset_pointer(terms.bin_indices, step_term * terms.row_count)
    histogram_bins = offset_pointer(terms.bin_indices, histogram_term * terms.row_count)
    histogram = group.histogram
    bin_count = terms.bin_offsets[histogram_term + 1] - terms.bin_offsets[histogram_term]
    slot_count = 2 * bin_count * terms.output_count * LANE_COUNT
    uses_subhistograms = (
        terms.task != MULTICLASS and terms.row_count >= MIN_ROWS_PER_SUBHISTOGRAM_BIN * bin_count
    )
    stride = slot_count if uses_subhistograms else 0
    for slot in range(slot_count + (SUBHISTOGRAM_COUNT - 1) * stride):
        histogram[slot] = 0.0
    if terms.task == REGRESSION:
        _accumulate_single_output(terms, group, REGRESSION, step_bins, histogram_bins, stride)
    elif terms.task == BINARY:
        _accumulate_single_output(terms, group, BINARY, step_bins, histogram_bins, stride)
    else:
        _accumulate_multiclass(terms, group, step_bins, histogram_bins)
    if uses_subhistograms:
        for slot in range(0, slot_count, LANE_COUNT):
            total = load_vector4(histogram, slot)
            for subhistogram in range(1, SUBHISTOGRAM_COUNT):
                total += load_vector4(histogram, subhistogram * stride + slot)
            store_vector(histogram, slot, total)


@inlined
def apply_step(terms: BinnedTerms, group: BagGroup, term: int) -> None:
    """Update `group.predictions` with `group.prediction_step`, indexed by the bins of `term`."""
    stride = terms.output_count * LANE_COUNT
    bin_indices = offset_pointer(terms.bin_indices, term * terms.row_count)
    is_regression = terms.task == REGRESSION
    predictions = group.predictions
    steps = group.prediction_step
    for row in range(terms.row_count):
        for channel in range(0, stride, LANE_COUNT):
            prediction = load_vector4(predictions, row * stride + channel)
            step = load_vector4(steps, bin_indices[row] * stride + channel)
            updated = prediction + step if is_regression else prediction * step
            store_vector(predictions, row * stride + channel, updated)
