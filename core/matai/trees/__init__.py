"""The tree engine that learners share.

Importing this package does not import numba. `matai.kernels` does, and is imported when a fit or a
prediction begins.
"""

from matai.trees.learner import TreeLearner
from matai.trees.model import TreeModel
from matai.trees.nodes import Leaf, Split, build_tree
from matai.trees.recipe import Missing, Nominal, Recipe
from matai.trees.rules import RuleList
from matai.trees.structure import Trees

__all__ = [
    "Leaf",
    "Missing",
    "Nominal",
    "Recipe",
    "RuleList",
    "Split",
    "TreeLearner",
    "TreeModel",
    "Trees",
    "build_tree",
]
