"""Helpers for ensembles: bagging, bootstrap counts, early stopping and packing members."""

from matai.ensembles.bagging import BaggingConfig, BaggingLearner
from matai.ensembles.bootstrap import draw_uniform_counts
from matai.ensembles.early_stopping import EarlyStopping
from matai.ensembles.model import iter_member_seeds, pack_members, sum_model_sizes

__all__ = [
    "BaggingConfig",
    "BaggingLearner",
    "EarlyStopping",
    "draw_uniform_counts",
    "iter_member_seeds",
    "pack_members",
    "sum_model_sizes",
]
