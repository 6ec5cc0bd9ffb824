"""The L-BFGS history and the factored Hessian, against dense matrix formulas."""

import numpy as np
import pytest

import matai
from matai.helpers.linear_kernels import LbfgsHistory, allocate_training_set, build_row_matrix
from matai_linear.logistic_kernel import make_logistic_solver
from support import load_example


@pytest.mark.parametrize("rescale", [False, True])
def test_direction_matches_bfgs_updates_of_the_latest_pairs(rescale):
    generator = np.random.default_rng(0)
    factor = generator.normal(size=(7, 7))
    hessian = factor @ factor.T + np.eye(7)
    diagonal = hessian.diagonal()
    gradient = generator.normal(size=7)
    history = LbfgsHistory(gradient, 2)
    pairs = []
    for _ in range(6):
        inverse = np.diag(1 / diagonal)
        if rescale and pairs:
            step, change = pairs[-1]
            inverse *= step @ change / (change @ inverse @ change)
        for step, change in pairs[-2:]:
            projection = np.eye(7) - np.outer(step, change) / (step @ change)
            inverse = projection @ inverse @ projection.T + np.outer(step, step) / (step @ change)
        direction = history.compute_direction(lambda vector: vector / diagonal, rescale)
        np.testing.assert_allclose(direction, -inverse @ gradient)
        pairs.append((direction / 2, hessian @ direction / 2))
        gradient = gradient + pairs[-1][1]
        history.record_step(0.5, gradient)
    history.clear()
    np.testing.assert_allclose(history.compute_direction(np.copy, rescale), -gradient)


@pytest.mark.parametrize("dataset_name", ["iris", "labor"])
def test_factor_matches_the_dense_hessian_at_the_solution(dataset_name):
    # An incorrect Hessian is still a preconditioner, so the solution does not reveal it.
    data = load_example(dataset_name)
    design = matai.Design.of(data)
    matrix = build_row_matrix(design, data)
    class_count = len(data.classes)
    training = allocate_training_set(matrix, data.y, data.weights, class_count, class_count)
    l2 = 0.01
    solve = make_logistic_solver(training, l2)
    solve()
    preconditioner = solve.args[1].preconditioner
    dimension = (class_count - 1) * (len(design) + 1)
    stride = preconditioner.factor_stride
    factor = preconditioner.factor[: dimension * stride].reshape(dimension, stride)[:, :dimension]
    factor = np.tril(factor, -1) + np.diag(1 / factor.diagonal())

    rows = np.column_stack([design.matrix(data) - matrix.shifts, np.ones(len(data))])
    penalty = np.diag([l2] * len(design) + [0])
    expected = np.kron(np.eye(class_count - 1) - (class_count > 2) / class_count, penalty)
    scores = matai.learner(f"logistic l2={l2}").fit(data).scores(data)
    for row, probabilities in zip(rows, scores[:, :-1], strict=True):
        covariance = np.diag(probabilities) - np.outer(probabilities, probabilities)
        expected += np.kron(covariance, np.outer(row, row))
    np.testing.assert_allclose(factor @ factor.T, expected, atol=2e-3)
