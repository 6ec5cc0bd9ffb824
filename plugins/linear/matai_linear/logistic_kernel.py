"""Logistic regression on a training set, by the compiled solver."""

import math
from collections.abc import Callable
from functools import partial

from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE
from matai.helpers.linear_kernels import (
    BINOMIAL_LOSS,
    MULTINOMIAL_LOSS,
    Minimizer,
    TrainingSet,
    allocate_minimizer,
    count_classes,
    minimize_loss,
)
from matai.kernels import call, helper, kernel, offset_pointer


@helper
def _write_solution(training: TrainingSet, minimizer: Minimizer, absent_score: float) -> None:
    """Write coefficients centred over the classes or, for two classes, the second's log-odds."""
    objective = minimizer.objective
    column_count = training.matrix.column_count
    output_count = training.observed_count - 1
    for column in range(column_count + 1):
        source = offset_pointer(objective.coefficients, column * objective.stride)
        target = offset_pointer(training.solution, column * training.output_count)
        mean = 0.0
        for output in range(output_count):
            mean += source[output]
        mean /= training.observed_count
        for code in range(training.class_count):
            output = training.observed_codes[code]
            value = (source[output] if output < output_count else 0.0) - mean
            if training.class_weights[code] == 0:
                value = absent_score if column == column_count else 0.0
            if training.class_count == 2 and code == 1:
                target[0] = value - target[0]
            else:
                target[code] = value


@kernel
def _fit_logistic(
    training: TrainingSet, minimizer: Minimizer, minimize_address: int, absent_score: float
) -> None:
    count_classes(training)
    objective = minimizer.objective
    output_count = training.observed_count - 1
    if output_count:
        is_binary = output_count == 1
        objective.loss = BINOMIAL_LOSS if is_binary else MULTINOMIAL_LOSS
        objective.output_count = output_count
        for row in range(training.matrix.row_count):
            code = training.observed_codes[training.y[row]]
            objective.targets[row] = 1 - 2 * code if is_binary else code
            objective.weights[row] = training.weights[row]
        reference = math.log(training.class_weights[training.observed_classes[output_count]])
        for output in range(output_count):
            weight = training.class_weights[training.observed_classes[output]]
            minimizer.initial_intercepts[output] = math.log(weight) - reference
        call(minimize_address, minimizer)
    _write_solution(training, minimizer, absent_score)


def make_logistic_solver(training: TrainingSet, l2: float) -> Callable[[], None]:
    """Return a function that writes the solution of `training`, with the penalty `l2`."""
    minimizer = allocate_minimizer(training.matrix, max(training.class_count - 1, 1), l2)
    address = minimize_loss.address
    return partial(_fit_logistic, training, minimizer, address, ABSENT_CLASS_RAW_SCORE)
