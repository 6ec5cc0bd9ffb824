"""Helpers for tree and rule learners: node layout, printing and help texts."""

from matai.plotting.diagram import DiagramNode, TreeDiagram
from matai.trees.formatting import (
    build_tree_diagram,
    describe_feature_domains,
    format_comparisons,
    format_threshold,
)
from matai.trees.gains import GAINS_HELP, GainsModel, build_gains_model
from matai.trees.learner import (
    DEPTH_HELP,
    MIN_LEAF_HELP,
    PRUNE_HELP,
    Pruning,
    fit_and_score_trees,
    get_ensemble_recipe,
)
from matai.trees.recipe import Objective
from matai.trees.structure import CONDITION_WIDTH, EQUAL, GREATER, LESS_EQUAL, NONE

__all__ = [
    "CONDITION_WIDTH",
    "DEPTH_HELP",
    "EQUAL",
    "GAINS_HELP",
    "GREATER",
    "LESS_EQUAL",
    "MIN_LEAF_HELP",
    "NONE",
    "PRUNE_HELP",
    "DiagramNode",
    "GainsModel",
    "Objective",
    "Pruning",
    "TreeDiagram",
    "build_gains_model",
    "build_tree_diagram",
    "describe_feature_domains",
    "fit_and_score_trees",
    "format_comparisons",
    "format_threshold",
    "get_ensemble_recipe",
]
