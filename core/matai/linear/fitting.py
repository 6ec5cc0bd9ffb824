"""Fitting linear models with kernels, on a design matrix in the form of a `RowMatrix`."""

import numpy as np

from matai.base.arrays import Floats, Ints
from matai.base.cancel import get_cancel_flag
from matai.columns.schema import Schema
from matai.data.dataset import Dataset
from matai.linear.column_types import NUMERIC_CODE
from matai.linear.design import Design, prepare_encoding
from matai.linear.history import allocate_history
from matai.linear.kernels.encoding import Encoder, RowEncoder, encode_rows
from matai.linear.kernels.lbfgs import MAX_CORRECTION_PAIRS, MAX_HESSIAN_DIMENSION, Minimizer
from matai.linear.kernels.objective import Objective
from matai.linear.kernels.preconditioner import MAX_PENDING_ROWS, Preconditioner
from matai.linear.kernels.rows import RowMatrix, average_rows
from matai.linear.kernels.training import TrainingSet
from matai.linear.kernels.vector_math import pad_to_vector


def allocate_rows(
    encoder: Encoder, schema: Schema, row_count: int, column_count: int, numeric_count: int
) -> tuple[RowEncoder, RowMatrix]:
    """Return the arguments of `encode_rows`, for at most these counts of rows and columns."""
    label_counts = [len(feature.labels) for feature in schema.features if feature.labels]
    group_count = len(label_counts)
    slot_count = sum(label_counts) + group_count
    row_encoder = RowEncoder(
        encoder=encoder,
        allows_dense_columns=True,
        source_indices=np.empty(group_count, np.int64),
        modes=np.empty(group_count),
        slot_offsets=np.zeros(group_count + 1, np.int64),
        entry_counts=np.empty(slot_count, np.int64),
        entry_columns=np.empty(2 * slot_count, np.int64),
        entry_values=np.empty(2 * slot_count),
    )
    # A categorical feature has at most two entries in a row.
    capacity = row_count * (pad_to_vector(numeric_count) + 2 * group_count) + 2
    return row_encoder, RowMatrix(
        values=np.empty(capacity),
        column_indices=np.empty(capacity, np.int32),
        starts=np.empty(row_count, np.int64),
        ends=np.empty(row_count, np.int64),
        shifts=np.empty(column_count),
        row_count=row_count,
        column_count=column_count,
    )


def build_row_matrix(design: Design, data: Dataset) -> RowMatrix:
    """Return the matrix of `data` under `design`, without expanding its categorical features."""
    row_count = len(data)
    column_count = len(design)
    if data.is_sparse and design.is_sparse:
        matrix = design.matrix(data)
        matrix.sum_duplicates()
        offsets = matrix.indptr.astype(np.int64)
        return RowMatrix(
            values=matrix.data,
            column_indices=np.asarray(matrix.indices, np.int32),
            starts=offsets[:-1],
            ends=offsets[1:],
            shifts=np.zeros(column_count),
            row_count=row_count,
            column_count=column_count,
        )
    numeric_count = int(np.count_nonzero(design.category_codes == NUMERIC_CODE))
    encoder, table = prepare_encoding(design, data)
    row_encoder, rows = allocate_rows(encoder, data.schema, row_count, column_count, numeric_count)
    row_encoder.allows_dense_columns = not design.is_sparse
    encode_rows(row_encoder, table, rows)
    return rows


def compute_column_means(matrix: RowMatrix, weights: Floats) -> Floats:
    """Return the mean of each column of `matrix`, with the row `weights`."""
    means = np.empty(pad_to_vector(matrix.column_count))
    average_rows(matrix, np.ascontiguousarray(weights), means)
    return means[: matrix.column_count]


def allocate_training_set(
    matrix: RowMatrix, y: Ints, weights: Floats, class_count: int, output_count: int
) -> TrainingSet:
    """Return the rows of `matrix` with classes `y` and `weights`, for a model of `output_count`."""
    return TrainingSet(
        matrix=matrix,
        y=np.ascontiguousarray(y, np.int32),
        weights=np.ascontiguousarray(weights),
        class_count=class_count,
        class_weights=np.empty(class_count),
        observed_classes=np.empty(class_count, np.int64),
        observed_codes=np.empty(class_count, np.int64),
        solution=np.empty((matrix.column_count + 1) * output_count),
        output_count=output_count,
        cancel_flag=get_cancel_flag(),
    )


def allocate_minimizer(
    matrix: RowMatrix, max_outputs: int, l2: float, intercept_l2: float = 0.0
) -> Minimizer:
    """Return the argument of `minimize_loss`, for `matrix` at up to its current size.

    The penalty is `l2` / 2 times the squared coefficients, and `intercept_l2` / 2 times the squared
    intercept. A multinomial has up to `max_outputs` outputs, and the other losses have one.
    """
    column_count = matrix.column_count + 1
    stride = pad_to_vector(max_outputs + 1) if max_outputs > 1 else 1
    size = pad_to_vector(column_count * stride)
    row_count = pad_to_vector(matrix.row_count)
    dimension = pad_to_vector(min(column_count * max_outputs, MAX_HESSIAN_DIMENSION))
    block_size = min(pad_to_vector(column_count), dimension)
    gradient = np.empty(size)
    # Only the line search and the Hessian use this, never at the same time.
    score_buffer = np.empty(row_count * stride)
    return Minimizer(
        objective=Objective(
            matrix=matrix,
            targets=np.empty(row_count),
            weights=np.empty(row_count),
            output_count=1,
            l2=l2,
            intercept_l2=intercept_l2,
            coefficients=np.empty(size),
            scores=np.empty(row_count * stride),
            residuals=np.empty(row_count * stride),
            curvatures=np.empty(row_count * stride),
            gradient=gradient,
            cancel_flag=get_cancel_flag(),
        ),
        preconditioner=Preconditioner(
            means=np.empty(size),
            inverse_diagonal=np.empty(size),
            factor=np.empty(dimension * dimension),
            block=np.empty(block_size * block_size),
            vector=np.empty(dimension),
            probabilities=score_buffer,
            pending_rows=np.empty(MAX_PENDING_ROWS, np.int64),
            pending_starts=np.empty(MAX_PENDING_ROWS, np.int64),
            pending_curvatures=np.empty(MAX_PENDING_ROWS),
        ),
        initial_intercepts=np.zeros(max_outputs),
        history=allocate_history(gradient, MAX_CORRECTION_PAIRS),
        score_direction=score_buffer,
    )
