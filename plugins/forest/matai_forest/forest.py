"""The base class of random forests and extra trees."""

import math
from typing import Literal

import matai
from matai import Builder, SpecError, derived_field
from matai.helpers.ensembles import BaggingLearner
from matai.helpers.trees import DEPTH_HELP, MIN_LEAF_HELP
from matai.trees import Missing, Recipe, TreeLearner


class RandomTree(TreeLearner):
    """The base learner of a forest, which grows one tree by `tree_recipe`."""

    name = "random_forest"

    tree_recipe: Recipe = derived_field(Recipe())

    def recipe(self, data: matai.Dataset) -> Recipe:
        return self.tree_recipe


class Forest(BaggingLearner):
    """The parameters and the tree recipe that all forests have."""

    capabilities = matai.ANY_DATA
    extents = ("trees",)

    trees: int = matai.param(100, "The number of trees.", ge=1)
    features: Literal["auto", "sqrt", "log2", "all"] | int | float = matai.param(
        "auto",
        "The features sampled at each node: a count, or a fraction such as 0.5. "
        "auto is the square root for classification, and half for regression.",
        gt=0,
    )
    max_depth: int | None = matai.param(None, DEPTH_HELP, ge=1)
    min_leaf: float = matai.param(1.0, MIN_LEAF_HELP, gt=0)
    criterion: matai.Criterion = matai.param("gini", "The split criterion for classification.")

    def completed(self, builder: Builder) -> Forest:
        if isinstance(self.features, float) and self.features > 1:
            raise SpecError(
                f"features must be an integer, or a fraction up to 1.0, not {self.features}.",
                ("features",),
            )
        return self

    def count_fits(self) -> int:
        return self.trees

    def _resolve_max_features(self, data: matai.Dataset) -> int:
        feature_count = max(1, len(data.features))
        match self.features:
            case int(count):
                return count
            case float(fraction):
                return int(fraction * feature_count)
            case "all":
                return feature_count
            case "log2":
                return feature_count.bit_length()
            case "auto" if not data.classes:
                return (feature_count + 1) // 2
            case _:
                return math.isqrt(feature_count)

    def recipe(self, data: matai.Dataset) -> Recipe:
        return Recipe(
            criterion=self.criterion,
            missing=Missing.BEST_SIDE,
            min_leaf=self.min_leaf,
            max_depth=self.max_depth,
            min_gain=0,
            max_features=max(1, self._resolve_max_features(data)),
        )
