"""Scoring predictions inside a learner."""

from matai.components.evaluator import compute_baseline, compute_error
from matai.metrics.aggregation import aggregate_scores, compute_pooled_score

__all__ = ["aggregate_scores", "compute_baseline", "compute_error", "compute_pooled_score"]
