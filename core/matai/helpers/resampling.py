"""Folds, samples and inner validation."""

from matai.components.inner_folds import cross_validate, predict_inner_folds, predict_out_of_fold
from matai.components.splitter import Fold
from matai.data.folds import assign_folds, count_independent_units, draw_sample_mask
from matai.data.roles import require_no_missing
from matai.data.validation import InnerValidation

__all__ = [
    "Fold",
    "InnerValidation",
    "assign_folds",
    "count_independent_units",
    "cross_validate",
    "draw_sample_mask",
    "predict_inner_folds",
    "predict_out_of_fold",
    "require_no_missing",
]
