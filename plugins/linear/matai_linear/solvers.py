"""Solvers for ridge and logistic regression on a large design matrix, by BLAS and LAPACK."""

from collections.abc import Callable
from typing import Any

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array
from matai.helpers.linear_kernels import MAX_HESSIAN_DIMENSION, LbfgsHistory

# The fixed cost of an iteration, apart from its matrix products.
STEP_OVERHEAD_FLOPS = 200_000
# The Hessian's matrix products run this many times faster per operation than an iteration's.
HESSIAN_FLOP_SPEEDUP = 7
# The smallest L2 penalty, relative to the total curvature, that survives rounding to float32.
MIN_FLOAT32_L2_RATIO = 1e-4
# Newton's method is used if a Hessian costs less than this many iterations.
MAX_NEWTON_COST_RATIO = 4
LBFGS_HISTORY_SIZE = 10
MAX_ITERATIONS = 2000
# Iteration stops when the predicted decrease is at most this fraction of the loss.
TOLERANCE = 1e-8
# The same for Newton's method, where further iterations are cheap.
NEWTON_TOLERANCE = 1e-13


def solve_least_squares(
    matrix: Any, column_means: Floats, y: Floats, weights: Floats, l2: float
) -> Floats:
    """Return the slopes of the ridge regression of the centred `y` on a dense or sparse `matrix`.

    `weights` are the row weights, and `l2` is the penalty on the slopes.
    """
    sqrt_weights = np.sqrt(weights)
    targets = sqrt_weights * y
    if isinstance(matrix, np.ndarray) and matrix.shape[1] <= MAX_HESSIAN_DIMENSION:
        centred = (matrix - column_means) * sqrt_weights[:, None]
        solve = _make_cholesky_solver(centred.T @ centred, np.full(len(column_means), l2))
        slopes = solve(centred.T @ targets)
    else:
        from scipy.sparse.linalg import LinearOperator, lsqr

        # Centring implicitly keeps a sparse matrix sparse.
        def multiply(vector: Floats) -> Any:
            return sqrt_weights * (matrix @ vector - column_means @ vector)

        def multiply_transposed(vector: Floats) -> Any:
            return matrix.T @ (sqrt_weights * vector) - column_means * (sqrt_weights @ vector)

        operator = LinearOperator(
            matrix.shape, matvec=multiply, rmatvec=multiply_transposed, dtype=np.float64
        )
        slopes = lsqr(operator, targets, np.sqrt(l2), atol=1e-10, btol=1e-10)[0]
    return slopes


def _make_cholesky_solver(hessian: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    """Return a solver for `hessian + diag(ridge)`. Only the upper triangle is read."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    if not len(hessian):
        return np.copy
    diagonal = hessian.diagonal() + ridge
    jitter = 1e-14
    while True:
        # With collinear columns, rounding can leave the Hessian slightly indefinite.
        np.fill_diagonal(hessian, diagonal * (1 + jitter) + 1e-300)
        factor, error_code = dpotrf(hessian, clean=False)
        if not error_code or jitter > 1:
            return lambda vector: dpotrs(factor, vector)[0]
        jitter *= 100


class _MultinomialObjective:
    """The penalised log loss of coefficients `[contrast, column]`, with the intercepts last.

    K classes have K - 1 orthonormal contrasts, so there is no reference class, and the coefficients
    are identifiable.
    """

    def __init__(self, matrix: Floats, y: Array, weights: Floats, l2: float) -> None:
        class_count = int(y.max()) + 1
        row_count = len(y)
        # Helmert contrasts, as `[class, contrast]`.
        self.basis = np.triu(np.ones((class_count, class_count - 1)))
        self.basis -= np.diag(np.arange(1, class_count), -1)[:, :-1]
        self.basis /= np.linalg.norm(self.basis, axis=0)
        self.columns = np.vstack([matrix.T, np.ones(row_count)])
        self.weights = weights
        # Flat indices into a `[class, row]` array.
        self.true_class_indices = y.astype(np.intp) * row_count + np.arange(row_count)
        penalty = 2 * l2 if class_count == 2 else l2
        self.l2_penalties = np.full((class_count - 1, self.columns.shape[0]), penalty)
        self.l2_penalties[:, -1] = 0
        self.initial_coefficients = np.zeros(self.l2_penalties.shape)
        self.initial_coefficients[:, -1] = np.log(np.bincount(y, weights)) @ self.basis

    def compute_raw_scores(self, coefficients: Floats) -> Floats:
        """Return the raw scores `[class, row]` of `coefficients`."""
        if len(self.basis) == 2:
            return np.asarray(self.basis * (coefficients @ self.columns))
        return np.ascontiguousarray(self.basis @ coefficients @ self.columns)

    def compute_loss(self, coefficients: Floats, raw_scores: Floats) -> float:
        """Return the loss, and store `weighted_residuals` for the gradient and the Hessian."""
        odds = raw_scores - raw_scores.max(axis=0)
        true_log_odds = odds.take(self.true_class_indices)
        np.exp(odds, out=odds)
        true_odds = odds.take(self.true_class_indices)
        # The other classes are summed separately: near certainty, adding 1 would round them away.
        odds.put(self.true_class_indices, 0)
        other_odds = odds.sum(axis=0)
        odds.put(self.true_class_indices, -other_odds)
        odds *= self.weights / (true_odds + other_odds)
        self.weighted_residuals = odds
        losses = np.log1p(other_odds + (true_odds - 1)) - true_log_odds
        penalty = np.vdot(self.l2_penalties * coefficients, coefficients) / 2
        return float(losses @ self.weights + penalty)

    def compute_gradient(self, coefficients: Floats) -> Floats:
        """Return the gradient at `coefficients`, which `compute_loss` must have received last."""
        loss_gradient = self.columns @ (self.basis.T @ self.weighted_residuals).T
        return np.asarray(loss_gradient.T + self.l2_penalties * coefficients)

    def make_inverse_hessian(self, exact: bool) -> Callable[[Floats], Floats]:
        """Return the inverse Hessian at the last `compute_loss`: diagonal, unless `exact`."""
        columns = self.columns
        weights = self.weights
        contrast_count, column_count = self.l2_penalties.shape
        probabilities = self.weighted_residuals / weights
        probabilities.put(self.true_class_indices, probabilities.take(self.true_class_indices) + 1)
        variances = weights * probabilities * (1 - probabilities)
        if not exact:
            mean_variances = variances.sum(axis=0) / contrast_count
            diagonal = (columns * columns) @ mean_variances + self.l2_penalties + 1e-300
            return lambda vector: vector / diagonal
        curvatures = np.abs(variances).sum(axis=0)
        # A costly Hessian is only a preconditioner, so terms much smaller than the penalty are
        # dropped or rounded.
        is_preconditioner = self.estimate_hessian_cost() >= MAX_NEWTON_COST_RATIO
        l2 = self.l2_penalties[0, 0] if is_preconditioner else 0.0
        rows = (curvatures > l2 / len(weights)).nonzero()[0]
        if 0 < len(rows) < 0.8 * len(weights):
            columns = columns.take(rows, 1)
            probabilities = probabilities.take(rows, 1)
            variances = variances.take(rows, 1)
            curvatures = curvatures[rows]
            weights = weights[rows]
        dtype = np.float32 if l2 > MIN_FLOAT32_L2_RATIO * curvatures.sum() else np.float64
        if contrast_count == 1:
            scaled = np.multiply(columns, np.sqrt(curvatures), dtype=dtype)
            hessian = scaled @ scaled.T
        else:
            scaled_probabilities = probabilities * np.sqrt(weights)
            hessian = self._compute_multiclass_hessian(
                columns.astype(dtype), scaled_probabilities.astype(dtype), variances.astype(dtype)
            )
        solve = _make_cholesky_solver(hessian.astype(np.float64), self.l2_penalties.ravel())
        return lambda vector: solve(vector.ravel()).reshape(contrast_count, column_count)

    def _compute_multiclass_hessian(
        self, columns: Array, scaled_probabilities: Array, variances: Array
    ) -> Floats:
        class_count, row_count = scaled_probabilities.shape
        column_count = len(columns)
        dimension = class_count * column_count
        hessian = np.zeros((dimension, dimension), columns.dtype)
        batch_size = 1 + 2**20 // dimension
        for start in range(0, row_count, batch_size):
            rows = slice(start, start + batch_size)
            scaled = (scaled_probabilities[:, None, rows] * columns[:, rows]).reshape(dimension, -1)
            hessian -= scaled @ scaled.T
        blocks = hessian.reshape(class_count, column_count, class_count, column_count)
        for code, stds in enumerate(np.sqrt(np.abs(variances))):
            scaled = columns * stds
            blocks[code, :, code] = scaled @ scaled.T
        # Project both class axes onto the contrasts.
        projected = self.basis.T @ hessian.reshape(class_count, -1)
        projected = self.basis.T @ projected.reshape(-1, class_count, column_count)
        return np.asarray(projected).reshape(self.l2_penalties.size, -1)

    def estimate_hessian_cost(self) -> float:
        """Return the cost of one exact Hessian, in iterations."""
        dimension = self.l2_penalties.size
        if dimension > MAX_HESSIAN_DIMENSION:
            return np.inf
        row_count = len(self.weights)
        product_count = row_count * dimension
        step_cost = STEP_OVERHEAD_FLOPS + 2 * product_count + 40 * len(self.basis) * row_count
        return float((product_count + dimension**2) * dimension / HESSIAN_FLOP_SPEEDUP / step_cost)


def fit_multinomial(matrix: Floats, y: Array, weights: Floats, l2: float) -> Floats:
    """Return coefficients `[column, class]` for the class codes `y`, with the intercepts last.

    `weights` are the row weights of `matrix`, and `l2` is the penalty. This is L-BFGS (Nocedal,
    1980), preconditioned by an exact Hessian that is recomputed as often as its cost allows.
    """
    objective = _MultinomialObjective(matrix, y, weights, l2)
    coefficients = objective.initial_coefficients
    raw_scores = objective.compute_raw_scores(coefficients)
    loss = objective.compute_loss(coefficients, raw_scores)
    gradient = objective.compute_gradient(coefficients)
    hessian_cost = objective.estimate_hessian_cost()
    is_exact = hessian_cost < MAX_NEWTON_COST_RATIO
    tolerance = NEWTON_TOLERANCE if is_exact else TOLERANCE
    inverse_hessian = objective.make_inverse_hessian(is_exact)
    hessian_age = 0
    history = LbfgsHistory(gradient, LBFGS_HISTORY_SIZE)
    for _ in range(MAX_ITERATIONS):
        matai.stop_if_cancelled()
        if hessian_age >= hessian_cost:
            is_exact = True
            inverse_hessian = objective.make_inverse_hessian(is_exact)
            hessian_age = 0
            history.clear()
        direction = history.compute_direction(inverse_hessian, rescale=not is_exact)
        predicted_decrease = -np.vdot(gradient, direction)
        if predicted_decrease <= tolerance * loss:
            coefficients = coefficients + direction
            break

        # Backtracking line search, with the Armijo condition.
        score_direction = objective.compute_raw_scores(direction)
        step_size = 1.0
        while True:
            new_coefficients = coefficients + step_size * direction
            new_raw_scores = raw_scores + step_size * score_direction
            new_loss = objective.compute_loss(new_coefficients, new_raw_scores)
            is_insufficient = new_loss > loss - 1e-4 * step_size * predicted_decrease
            if not is_insufficient or step_size <= 1e-6:
                break
            step_size /= 3
        if not new_loss < loss:
            break

        gradient = objective.compute_gradient(new_coefficients)
        history.record_step(step_size, gradient)
        coefficients = new_coefficients
        raw_scores = new_raw_scores
        loss = new_loss
        hessian_age += 1
    return np.asarray((objective.basis @ coefficients).T)
