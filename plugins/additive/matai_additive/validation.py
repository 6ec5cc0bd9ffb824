"""The out-of-bag raw scores and the loss by which boosting stops."""

import math

from matai import Floats
from matai.kernels import (
    Struct,
    broadcast4,
    extract_lane,
    kernel,
    load_vector4,
    offset_pointer,
    select_if_less,
)
from matai_additive.state import BINARY, LANE_COUNT, REGRESSION

# A product between these bounds can be multiplied by any prediction without overflow or underflow.
MIN_PRODUCT = 1e-40
MAX_PRODUCT = 1e40
MAX_ROW_LOG_LOSS = -math.log(1e-300)


class OutOfBagState(Struct):
    task: int
    group_count: int
    row_count: int
    output_count: int
    # `[group, row, lane]`: 1 for the bags that are averaged for a row, and 0 for the others.
    bag_weights: Floats


@kernel
def average_out_of_bag(state: OutOfBagState, predictions: Floats, raw_scores: Floats) -> None:
    """Fill `raw_scores`, `[row, output]`, from `predictions`, `[group, row, output, lane]`."""
    output_count = state.output_count
    for row in range(state.row_count):
        for output in range(output_count):
            total = 0.0
            # A sum of logarithms is the logarithm of a product, which needs one call of `log`.
            product = 1.0
            weight_sum = broadcast4(0.0)
            for group in range(state.group_count):
                index = group * state.row_count + row
                weights = load_vector4(state.bag_weights, index * LANE_COUNT)
                values = load_vector4(predictions, (index * output_count + output) * LANE_COUNT)
                weight_sum += weights
                if state.task == REGRESSION:
                    for lane in range(LANE_COUNT):
                        total += extract_lane(values * weights, lane)
                    continue
                factors = select_if_less(weights, 0.5, 1.0, values)
                for lane in range(LANE_COUNT):
                    product *= extract_lane(factors, lane)
                    if not MIN_PRODUCT < product < MAX_PRODUCT:
                        total += math.log(product)
                        product = 1.0
            if state.task != REGRESSION:
                total += math.log(product)
            bag_count = 0.0
            for lane in range(LANE_COUNT):
                bag_count += extract_lane(weight_sum, lane)
            raw_scores[row * output_count + output] = total / bag_count


@kernel
def compute_loss(
    task: int,
    raw_scores: Floats,
    targets: Floats,
    weights: Floats,
    row_count: int,
    output_count: int,
) -> float:
    """Return the weighted sum of the squared errors or the log losses of `raw_scores`."""
    total = 0.0
    for row in range(row_count):
        scores = offset_pointer(raw_scores, row * output_count)
        if task == REGRESSION:
            total += weights[row] * (targets[row] - scores[0]) ** 2
            continue
        if task == BINARY:
            inverse_probability = 1 + math.exp((1 - 2 * targets[row]) * scores[0])
        else:
            inverse_probability = 0.0
            for output in range(output_count):
                inverse_probability += math.exp(scores[output] - scores[int(targets[row])])
        total += weights[row] * min(math.log(inverse_probability), MAX_ROW_LOG_LOSS)
    return total
