"""Helpers for a model's predictions, explanations and checks."""

from matai.components.metadata import get_out_of_fold_scores, with_out_of_fold_scores
from matai.components.model import (
    Rows,
    format_predictions,
    get_positive_index,
    get_raw_score_sign,
    has_decision_rule,
    normalize_importances,
    remap_class_codes,
)
from matai.components.record import require_array
from matai.inspection.explanation import (
    ExplainedOutput,
    Step,
    build_explained_outputs,
    select_explained_classes,
)
from matai.inspection.held_out import format_importance_table

__all__ = [
    "ExplainedOutput",
    "Rows",
    "Step",
    "build_explained_outputs",
    "format_importance_table",
    "format_predictions",
    "get_out_of_fold_scores",
    "get_positive_index",
    "get_raw_score_sign",
    "has_decision_rule",
    "normalize_importances",
    "remap_class_codes",
    "require_array",
    "select_explained_classes",
    "with_out_of_fold_scores",
]
