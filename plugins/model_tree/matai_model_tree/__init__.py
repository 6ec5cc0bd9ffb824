"""Model trees."""

from dataclasses import replace

import matai
from matai.helpers.trees import MIN_LEAF_HELP
from matai_model_tree.model import LinearLeafModel

__all__ = ["LinearLeafModel", "ModelTree"]


class ModelTree(matai.Learner):
    """Regression tree with a linear model in each leaf.

    Quinlan's M5 (1992), with Wang and Witten's (1997) pruning and smoothing: Weka's M5P. A node's
    model uses the features that its subtree tests. Splits reduce the standard deviation,
    categorical features split into subsets, and each split learns a branch for missing values, so
    agreement is statistical. A leaf's model imputes a missing value with the mean or the mode.
    """

    name = "model_tree"
    readable = True
    known_as = ("M5P", "M5")
    capabilities = replace(matai.ANY_DATA, classification=False)

    min_leaf: float = matai.param(2.0, MIN_LEAF_HELP, gt=0)
    smoothing: float = matai.param(
        15.0,
        "The weight, in rows, of a node's model when blended with its child's. 0 disables it.",
        ge=0,
    )

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_model_tree.training import fit_model_tree

        return fit_model_tree(data, self.min_leaf, self.smoothing)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [ModelTree]
