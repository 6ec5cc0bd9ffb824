"""Logistic and linear regression, with a ridge penalty."""

from dataclasses import replace

import matai
from matai import Design, LinearModel
from matai.helpers.batches import BatchResult, FoldBatch

L2_HELP = "The L2 penalty on the coefficients, with every column standardised."


class Logistic(matai.Learner):
    """Multinomial logistic regression with a ridge penalty.

    le Cessie and van Houwelingen (1992). It minimises the summed log loss plus `l2` / 2 times the
    squared coefficients, as scikit-learn does with C = 1 / `l2`. Missing values are imputed with
    the mean or mode. Weka's Logistic is `l2=1e-8`.
    """

    name = "logistic"
    readable = True
    default_for = ("experiments",)
    known_as = ("Logistic l2=1e-8", "LogisticRegression")
    capabilities = matai.ANY_CLASSIFICATION

    l2: float = matai.param(1.0, L2_HELP, ge=1e-12)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_linear.fitting import fit_logistic

        design = Design.of(data)
        solution, column_means = fit_logistic(design, data, self.l2)
        if len(data.classes) == 2:
            reference_class = 1 - (data.positive or 0)
        else:
            reference_class = int(data.class_weights().argmax())
        return LinearModel(
            design=design,
            coefficients=solution[:-1],
            intercepts=solution[-1],
            reference_class=reference_class,
            column_means=column_means,
        )

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        from matai_linear.fitting import score_logistic_folds

        return score_logistic_folds(batch, self.l2)


class Linear(matai.Learner):
    """Least squares with a ridge penalty.

    Hoerl and Kennard (1970), and scikit-learn's Ridge on standardised columns. Missing values
    are imputed with the mean or mode. With `l2=1e-8` it is Weka's LinearRegression without its
    feature selection.

    Here and in `logistic`, `mlp`, `svm`, `model_tree` and `naive_bayes`, a column is constant if
    its range is within rounding error of its magnitude, in float64 or float32. Rounding error
    around zero cannot be distinguished from small values, and is treated as data.
    """

    name = "linear"
    readable = True
    default_for = ("experiments",)
    known_as = ("LinearRegression l2=1e-8", "Ridge")
    capabilities = replace(matai.ANY_DATA, classification=False)

    l2: float = matai.param(1.0, L2_HELP, ge=1e-12)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_linear.fitting import fit_ridge

        design = Design.of(data)
        solution, column_means = fit_ridge(design, data, self.l2)
        return LinearModel(
            design=design,
            coefficients=solution[:-1],
            intercepts=solution[-1],
            column_means=column_means,
        )


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Logistic, Linear]
