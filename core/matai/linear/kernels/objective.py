"""The penalised losses of linear models, and their gradients."""

import math

from matai.base.arrays import Floats, Ints
from matai.jit import Struct, helper, offset_pointer
from matai.jit.vectors import broadcast4, load_vector4, select_if_less, store_vector
from matai.linear.kernels.rows import RowMatrix, multiply_transposed
from matai.linear.kernels.vector_math import sum_lanes, vector_exp, vector_log1p

# Half the squared error.
SQUARED_LOSS = 0
# The same, but 0 where the margin exceeds 1. Targets are -1 or 1.
SQUARED_HINGE_LOSS = 1
# The log loss of two classes. Targets are -1 or 1.
BINOMIAL_LOSS = 2
# The log loss of class codes. The last class is the reference, and has no output.
MULTINOMIAL_LOSS = 3


class Objective(Struct):
    """A loss of `coefficients[column, output]`, whose last row is the intercepts.

    Each row of coefficients or of scores has `stride` elements, of which `output_count` are used.
    Every array is padded to a multiple of 4.
    """

    matrix: RowMatrix
    targets: Floats
    weights: Floats
    loss: int
    output_count: int
    stride: int
    l2: float
    intercept_l2: float
    coefficients: Floats
    scores: Floats
    # The loss's first derivatives by score.
    residuals: Floats
    # With one output, its second derivatives. With more, the class probabilities.
    curvatures: Floats
    gradient: Floats
    cancel_flag: Ints


@helper
def _evaluate_single_output(objective: Objective) -> float:
    total = broadcast4(0.0)
    for row in range(0, objective.matrix.row_count, 4):
        scores = load_vector4(objective.scores, row)
        targets = load_vector4(objective.targets, row)
        weights = load_vector4(objective.weights, row)
        margins = scores * targets
        if objective.loss == BINOMIAL_LOSS:
            odds = vector_exp(select_if_less(margins, 0.0, margins, margins * -1.0))
            total += (vector_log1p(odds) - select_if_less(margins, 0.0, margins, 0.0)) * weights
            larger = broadcast4(1.0) / (odds + 1.0)
            errors = select_if_less(margins, 0.0, larger, odds * larger)
            residuals = errors * targets * weights * -1.0
            curvatures = odds * larger * larger * weights
        else:
            curvatures = weights
            if objective.loss == SQUARED_HINGE_LOSS:
                curvatures = select_if_less(margins, 1.0, weights, 0.0)
            residuals = (scores - targets) * curvatures
            total += (scores - targets) * residuals * 0.5
        store_vector(objective.residuals, row, residuals)
        store_vector(objective.curvatures, row, curvatures)
    return sum_lanes(total)


@helper
def _evaluate_multinomial(objective: Objective) -> float:
    row_count = objective.matrix.row_count
    class_count = objective.output_count + 1
    stride = objective.stride
    scores = objective.scores
    odds = objective.curvatures
    total = 0.0
    for row in range(row_count):
        start = row * stride
        maximum = 0.0
        for index in range(start, start + class_count - 1):
            maximum = max(maximum, scores[index])
        total += objective.weights[row] * (maximum - scores[start + int(objective.targets[row])])
        for index in range(start, start + stride, 4):
            store_vector(odds, index, load_vector4(scores, index) - maximum)
    for index in range(0, row_count * stride, 4):
        store_vector(odds, index, vector_exp(load_vector4(odds, index)))
    for row in range(row_count):
        start = row * stride
        true_index = start + int(objective.targets[row])
        true_odds = odds[true_index]
        # The other classes are summed separately: near certainty, adding 1 would round them away.
        other_odds = 0.0
        for index in range(start, start + class_count):
            other_odds += odds[index] * (index != true_index)
        weight = objective.weights[row]
        total += weight * math.log1p(other_odds + (true_odds - 1))
        normalizer = 1 / (true_odds + other_odds)
        for index in range(start, start + stride, 4):
            probabilities = load_vector4(odds, index) * normalizer
            store_vector(odds, index, probabilities)
            store_vector(objective.residuals, index, probabilities * weight)
        objective.residuals[true_index] = -other_odds * normalizer * weight
    return total


@helper
def evaluate_objective(objective: Objective) -> float:
    """Return the objective at the current coefficients and scores, and write its gradient.

    A multinomial's penalty is on each class's difference from the mean over all classes, so the
    optimum does not depend on which class is the reference.
    """
    is_multinomial = objective.loss == MULTINOMIAL_LOSS
    loss = (
        _evaluate_multinomial(objective) if is_multinomial else _evaluate_single_output(objective)
    )
    stride = objective.stride
    output_count = objective.output_count
    column_count = objective.matrix.column_count
    multiply_transposed(objective.matrix, objective.residuals, stride, objective.gradient)
    penalty = 0.0
    for column in range(column_count + 1):
        l2 = objective.l2 if column < column_count else objective.intercept_l2
        coefficients = offset_pointer(objective.coefficients, column * stride)
        gradient = offset_pointer(objective.gradient, column * stride)
        mean = 0.0
        if is_multinomial:
            for output in range(output_count):
                mean += coefficients[output]
            mean /= output_count + 1
            for output in range(output_count, stride):
                gradient[output] = 0.0
        for output in range(output_count):
            derivative = l2 * (coefficients[output] - mean)
            gradient[output] += derivative
            penalty += derivative * coefficients[output]
    return loss + penalty / 2
