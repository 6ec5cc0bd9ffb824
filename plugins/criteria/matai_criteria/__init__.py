"""The bundled split criteria. Tests compare the engine's optimized formulas with these."""

import numpy as np

import matai
from matai import Floats


class Gini(matai.Criterion):
    """Gini impurity: the probability that two random rows differ in class."""

    name = "gini"
    builtin_formula = "gini"

    @staticmethod
    def impurity(weights: Floats) -> float:
        return float(1 - ((weights / weights.sum()) ** 2).sum())


class Entropy(matai.Criterion):
    """The entropy of the classes, in bits."""

    name = "entropy"
    builtin_formula = "entropy"

    @staticmethod
    def impurity(weights: Floats) -> float:
        probabilities = weights[weights > 0] / weights.sum()
        return float(-(probabilities * np.log2(probabilities)).sum())


class Error(matai.Criterion):
    """The fraction of rows outside the majority class."""

    name = "error"
    builtin_formula = "error"

    @staticmethod
    def impurity(weights: Floats) -> float:
        return float(1 - weights.max() / weights.sum())


class KearnsMansour(matai.Criterion):
    """The sum over classes of the square root of p(1 - p)."""

    name = "kearns_mansour"
    builtin_formula = "kearns_mansour"

    @staticmethod
    def impurity(weights: Floats) -> float:
        probabilities = weights / weights.sum()
        return float(np.sqrt(probabilities * (1 - probabilities)).sum())


class Hellinger(matai.Criterion):
    """The largest one-vs-rest Hellinger distance over the branches. It ignores class priors."""

    name = "hellinger"

    def gain(self, branches: Floats) -> float:
        rest = branches.sum(axis=1).reshape(-1, 1) - branches
        class_totals = branches.sum(axis=0)
        rest_totals = rest.sum(axis=0)
        # Adding 1e-300 avoids 0 / 0 for a class with no weight.
        class_roots = np.sqrt(branches / (class_totals + 1e-300))
        rest_roots = np.sqrt(np.abs(rest / (rest_totals + 1e-300)))
        squared_distances = ((class_roots - rest_roots) ** 2).sum(axis=0)
        is_defined = (class_totals > 0) & (rest_totals > 0)
        return float(np.sqrt(np.where(is_defined, squared_distances, 0.0).max()))


@matai.hookimpl
def matai_criteria() -> list[type[matai.Criterion]]:
    return [Gini, Entropy, Error, KearnsMansour, Hellinger]
