"""Filters that drop, reweight or mislabel training rows."""

import numpy as np

import matai


class _ClassificationFilter(matai.Filter):
    capabilities = matai.ANY_CLASSIFICATION


class Undersample(_ClassificationFilter):
    """Drops rows of the larger classes at random.

    It corresponds to Weka's SpreadSubsample.
    """

    name = "undersample"
    known_as = ("SpreadSubsample",)

    ratio: float = matai.param(
        1.0, "The smallest class's weight, as a fraction of any other's.", gt=0, le=1
    )

    def resample(self, data: matai.Dataset, seed: int) -> matai.Dataset:
        generator = np.random.default_rng(seed)
        class_weights = data.class_weights()
        max_weight = class_weights[class_weights > 0].min() / self.ratio
        selected_rows = []
        for code in np.flatnonzero(class_weights):
            rows = generator.permutation(np.flatnonzero(data.y == code))
            selected_rows.append(
                rows[: max(1, round(len(rows) * max_weight / class_weights[code]))]
            )
        return data.take(np.sort(np.concatenate(selected_rows)))


class Balance(_ClassificationFilter):
    """Reweights the rows so that every class has the same total weight.

    The sum of the weights is unchanged. It is Weka's ClassBalancer.
    """

    name = "balance"
    known_as = ("ClassBalancer",)

    def resample(self, data: matai.Dataset, seed: int) -> matai.Dataset:
        class_weights = data.class_weights()
        mean_weight = class_weights.sum() / np.count_nonzero(class_weights)
        return data.with_weights(
            data.weights * (mean_weight / class_weights[data.y]), relative=False
        )


class LabelNoise(_ClassificationFilter):
    """Gives some training rows another class at random, to test a learner's robustness.

    Test rows are unchanged. It corresponds to Weka's AddNoise.
    """

    name = "label_noise"
    known_as = ("AddNoise",)
    # Its output simulates the collected data, so inner folds must not see the original classes.
    refit_in_inner_folds = False

    share: float = matai.param(0.1, "The fraction of rows to change.", ge=0, le=1)

    def resample(self, data: matai.Dataset, seed: int) -> matai.Dataset:
        generator = np.random.default_rng(seed)
        observed_classes = np.unique(data.y)
        class_count = len(observed_classes)
        if class_count < 2:
            return data
        rows = generator.permutation(len(data))[: round(self.share * len(data))]
        shifts = generator.integers(1, class_count, len(rows))
        y = data.y.copy()
        y[rows] = observed_classes[(observed_classes.searchsorted(y[rows]) + shifts) % class_count]
        return data.with_columns({data.target: y})


FILTERS = [Undersample, Balance, LabelNoise]
