"""Newton's method for the slope of Platt scaling."""

from matai.base.arrays import Floats
from matai.jit import kernel
from matai.jit.vectors import broadcast4, load_vector4, select_if_less
from matai.linear.kernels.vector_math import sum_lanes, vector_exp

MAX_ITERATIONS = 50


@kernel
def solve_slope(
    margins: Floats, class_weights: Floats, weights: Floats, count: int, result: Floats
) -> int:
    """Write the slope of Platt scaling without an intercept to `result[0]`.

    For each of `count` rows, `margins` is positive towards the true class, `class_weights` is that
    class's total weight, and `weights` is the row's weight. Each array is padded with zeros to a
    multiple of 4. Returns the iteration count.
    """
    slope = 0.0
    iteration = 0
    while iteration < MAX_ITERATIONS:
        iteration += 1
        gradient = broadcast4(0.0)
        curvature = broadcast4(0.0)
        for index in range(0, count, 4):
            margin = load_vector4(margins, index)
            log_odds = margin * slope
            odds = vector_exp(select_if_less(log_odds, 0.0, log_odds, log_odds * -1.0))
            larger = broadcast4(1.0) / (odds + 1.0)
            probability = select_if_less(log_odds, 0.0, odds * larger, larger)
            weighted_margin = load_vector4(weights, index) * margin
            smoothing = broadcast4(1.0) / (load_vector4(class_weights, index) + 2.0)
            gradient += (broadcast4(1.0) - smoothing - probability) * weighted_margin
            curvature += odds * larger * larger * weighted_margin * margin
        step = sum_lanes(gradient) / (sum_lanes(curvature) + 1e-300)
        slope += step
        if abs(step) <= 1e-9 * slope:
            break
    result[0] = slope
    return iteration
