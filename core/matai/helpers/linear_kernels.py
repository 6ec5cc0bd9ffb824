"""Compiled solvers for linear models, and the sparse rows that they read.

Importing this module imports numba, so a plugin should import it only when a fit starts.
"""

from matai.linear.fitting import (
    allocate_minimizer,
    allocate_training_set,
    build_row_matrix,
    compute_column_means,
)
from matai.linear.folds import score_linear_folds
from matai.linear.history import LbfgsHistory
from matai.linear.kernels.lbfgs import MAX_HESSIAN_DIMENSION, Minimizer, minimize_loss
from matai.linear.kernels.objective import (
    BINOMIAL_LOSS,
    MULTINOMIAL_LOSS,
    SQUARED_HINGE_LOSS,
    SQUARED_LOSS,
)
from matai.linear.kernels.platt import solve_slope
from matai.linear.kernels.rows import RowMatrix, add_row, multiply_row, multiply_row_by_block
from matai.linear.kernels.training import TrainingSet, count_classes
from matai.linear.kernels.vector_math import pad_to_vector, sum_lanes, vector_exp

__all__ = [
    "BINOMIAL_LOSS",
    "MAX_HESSIAN_DIMENSION",
    "MULTINOMIAL_LOSS",
    "SQUARED_HINGE_LOSS",
    "SQUARED_LOSS",
    "LbfgsHistory",
    "Minimizer",
    "RowMatrix",
    "TrainingSet",
    "add_row",
    "allocate_minimizer",
    "allocate_training_set",
    "build_row_matrix",
    "compute_column_means",
    "count_classes",
    "minimize_loss",
    "multiply_row",
    "multiply_row_by_block",
    "pad_to_vector",
    "score_linear_folds",
    "solve_slope",
    "sum_lanes",
    "vector_exp",
]
