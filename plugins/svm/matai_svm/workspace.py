"""Allocating the solvers' arrays, for a training set at up to its current size."""

import numpy as np

from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE
from matai.helpers.linear_kernels import (
    SQUARED_HINGE_LOSS,
    RowMatrix,
    TrainingSet,
    allocate_minimizer,
    minimize_loss,
    pad_to_vector,
    solve_slope,
)
from matai.kernels import get_cancel_flag
from matai_svm.decomposition import MAX_ADDED, DualProblem, compute_capacity
from matai_svm.kernel_function import BLOCK_SIZE, GAUSSIAN, LINEAR, KernelFunction
from matai_svm.pairwise import SLOPE_SAMPLE_SIZE, PairwiseFit
from matai_svm.smo import WorkingSet

# The dual solver's time is quadratic in the row count of a pair of classes, and the primal
# solver's is linear.
MAX_DUAL_ROWS = 4000


def _allocate_problem(matrix: RowMatrix, gamma: float | None) -> DualProblem:
    row_count = matrix.row_count
    kind = LINEAR if gamma is None else GAUSSIAN
    capacity = compute_capacity(row_count, matrix.column_count, kind)
    return DualProblem(
        function=KernelFunction(
            matrix=matrix,
            kind=kind,
            gamma=gamma or 0.0,
            squared_norms=np.zeros(row_count),
            block=np.zeros(matrix.column_count * BLOCK_SIZE),
            block_norms=np.zeros(BLOCK_SIZE),
            values=np.empty(BLOCK_SIZE),
        ),
        working_set=WorkingSet(
            variables=np.empty(capacity, np.int64),
            kernel_matrix=np.zeros(capacity * capacity),
            diagonal=np.zeros(capacity),
            coefficients=np.empty(capacity),
            lower_bounds=np.empty(capacity),
            upper_bounds=np.empty(capacity),
            gradients=np.empty(capacity),
            increase_barriers=np.empty(capacity),
            decrease_barriers=np.empty(capacity),
            lane_indices=np.arange(4.0),
        ),
        row_indices=np.empty(row_count, np.int64),
        targets=np.empty(row_count),
        lower_bounds=np.empty(row_count),
        upper_bounds=np.empty(row_count),
        coefficients=np.empty(row_count),
        gradients=np.empty(row_count),
        increase_barriers=np.empty(row_count),
        decrease_barriers=np.empty(row_count),
        is_selected=np.empty(row_count, np.uint8),
        hyperplane=np.empty(pad_to_vector(matrix.column_count)),
        candidate_keys=np.empty(MAX_ADDED),
        block_rows=np.empty(BLOCK_SIZE, np.int64),
        block_changes=np.empty(BLOCK_SIZE),
        cancel_flag=get_cancel_flag(),
    )


def allocate_pairwise_fit(
    training: TrainingSet, c: float, gamma: float | None = None, is_sparse: bool = False
) -> PairwiseFit:
    """Return the argument of `fit_pairs`, with the penalty `c`.

    The kernel is linear if `gamma` is None. Then it uses the primal solver if `is_sparse`.
    """
    matrix = training.matrix
    row_count = matrix.row_count
    sample_size = pad_to_vector(min(row_count, SLOPE_SAMPLE_SIZE) * (training.class_count - 1))
    fit = PairwiseFit(
        training=training,
        c=c,
        absent_margin=-ABSENT_CLASS_RAW_SCORE,
        problem=_allocate_problem(matrix, gamma),
        max_dual_rows=0 if is_sparse else MAX_DUAL_ROWS,
        class_rows=np.empty(row_count, np.int64),
        class_offsets=np.empty(training.class_count + 1, np.int64),
        sample_margins=np.empty(sample_size),
        sample_class_weights=np.empty(sample_size),
        sample_weights=np.empty(sample_size),
        slope=np.empty(1),
        solve_slope_address=solve_slope.address,
    )
    if gamma is not None:
        fit.dual_coefficients = np.zeros((row_count, training.class_count))
    elif row_count > fit.max_dual_rows:
        pair_rows = RowMatrix(
            values=matrix.values,
            column_indices=matrix.column_indices,
            starts=np.empty(row_count, np.int64),
            ends=np.empty(row_count, np.int64),
            shifts=matrix.shifts,
            row_count=row_count,
            column_count=matrix.column_count,
        )
        fit.minimizer = allocate_minimizer(pair_rows, 1, l2=1.0, intercept_l2=1.0)
        fit.minimizer.objective.loss = SQUARED_HINGE_LOSS
        fit.minimize_address = minimize_loss.address
    return fit
