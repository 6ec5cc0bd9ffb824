"""Random forests."""

import matai
from matai.helpers.ensembles import BaggingConfig
from matai_forest.forest import Forest, RandomTree


class RandomForest(Forest):
    """Bagged trees that sample features at each node.

    Breiman (2001). Probabilities are the mean of the trees' class fractions, and the model reports
    its out-of-bag error. Each split learns a side for missing values. Weka's RandomForest divides
    those rows among the branches, and uses entropy, multiway splits and log2 of the feature count;
    the defaults here are Gini, subsets of categories and the square root.
    """

    name = "random_forest"
    default_for = ("experiments", "baseline")

    sample: float = matai.param(
        1.0, "The size of each tree's sample, as a fraction of the rows.", gt=0, le=10
    )

    def get_bagging_config(self, data: matai.Dataset) -> BaggingConfig:
        return BaggingConfig(RandomTree(tree_recipe=self.recipe(data)), self.trees, self.sample)


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [RandomForest]
