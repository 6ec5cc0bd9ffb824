"""Fitting and scoring a linear classifier on a batch of folds, which share one workspace."""

from collections.abc import Callable

import numpy as np

from matai.base.arrays import Floats
from matai.base.cancel import stop_if_cancelled
from matai.base.timing import get_active_seconds
from matai.columns.sparse import MAX_DENSE_SIZE
from matai.components.fold_batch import BatchResult, FoldBatch
from matai.linear.column_statistics import allocate_column_fit
from matai.linear.column_types import Scaling
from matai.linear.design import build_encoder
from matai.linear.fitting import allocate_rows, allocate_training_set
from matai.linear.kernels.columns import fit_columns
from matai.linear.kernels.encoding import encode_rows, score_rows
from matai.linear.kernels.training import FoldLoader, TrainingSet, load_fold
from matai.linear.model import MAX_KERNEL_COEFFICIENTS

# The number of raw scores that are in memory at once, unless one fold has more.
LINK_BATCH_SIZE = 1 << 16
MAX_FOLD_RAW_SCORES = 1 << 23


def score_linear_folds(
    batch: FoldBatch,
    scale: Scaling,
    output_count: int,
    make_solver: Callable[[TrainingSet], Callable[[], object]],
    apply_link: Callable[[Floats], Floats],
) -> BatchResult | None:
    """Return the results of a `LinearModel` for each fold of `batch`, or None if it is too large.

    `scale` is as in `Design.of`. `make_solver` gets a training set at its largest size, and returns
    a function that writes the `output_count` outputs of the solution for its current contents.
    `apply_link` converts raw scores to probabilities.
    """
    data = batch.data
    feature_count = len(data.features)
    max_rows = max(map(len, batch.training_rows))
    max_columns = sum(len(feature.labels) or 1 for feature in data.features)
    if (
        data.is_sparse
        or max_rows * max_columns > MAX_DENSE_SIZE
        or max_columns * output_count > MAX_KERNEL_COEFFICIENTS
        or max(map(len, batch.test_rows)) * output_count > MAX_FOLD_RAW_SCORES
    ):
        return None
    values = np.empty(feature_count * max_rows)
    offsets = np.zeros(feature_count + 1, np.int64)
    columns = allocate_column_fit(data.schema, scale, values, offsets, np.empty(max_rows))
    encoder = build_encoder(columns, columns.feature_indices)
    numeric_count = feature_count - int(data.schema.nominal_mask.sum())
    row_encoder, matrix = allocate_rows(encoder, data.schema, max_rows, max_columns, numeric_count)
    training = allocate_training_set(
        matrix, np.empty(max_rows, np.int32), np.ones(max_rows), len(data.classes), output_count
    )
    solve = make_solver(training)
    table = np.ascontiguousarray(data.X.T)
    loader = FoldLoader(
        table=table,
        row_count=len(data),
        y=np.ascontiguousarray(data.y, np.int32),
        columns=columns,
        row_encoder=row_encoder,
        training=training,
        fit_columns_address=fit_columns.address,
        encode_rows_address=encode_rows.address,
    )
    scores = []
    pending: list[Floats] = []
    pending_size = 0
    model_sizes = []
    predict_seconds = 0.0
    folds = zip(batch.training_rows, batch.test_rows, strict=True)
    for fold_number, (training_rows, test_rows) in enumerate(folds, 1):
        load_fold(loader, np.ascontiguousarray(training_rows), len(training_rows))
        if columns.has_narrow_range:
            return None
        solve()
        stop_if_cancelled()
        coefficients = training.solution[: matrix.column_count * output_count]
        model_sizes.append(int(np.count_nonzero(coefficients)) + output_count)
        start_time = get_active_seconds()
        raw_scores = np.empty((len(test_rows), output_count))
        intercepts = training.solution[len(coefficients) :]
        score_rows(
            encoder,
            table,
            len(data),
            np.ascontiguousarray(test_rows),
            len(test_rows),
            coefficients,
            intercepts,
            output_count,
            raw_scores,
        )
        pending.append(raw_scores)
        pending_size += raw_scores.size
        if pending_size >= LINK_BATCH_SIZE or fold_number == len(batch):
            scores.append(apply_link(np.concatenate(pending)))
            pending.clear()
            pending_size = 0
        predict_seconds += get_active_seconds() - start_time
    return BatchResult(np.concatenate(scores), predict_seconds, model_sizes)
