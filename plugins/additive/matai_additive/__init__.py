"""Boosted additive models."""

from statistics import median_high
from typing import Literal

import matai
from matai.helpers.formatting import quote_text, suggest_name
from matai.helpers.resampling import InnerValidation
from matai_additive.model import AdditiveModel

__all__ = ["Additive", "AdditiveModel"]

INNER_FOLD_COUNT = 3
INNER_BAG_COUNT = 4


class Additive(matai.Learner):
    """A generalized additive model: a shape function per feature, plus a few pairwise terms.

    Lou, Caruana, Gehrke and Hooker (2013), as in InterpretML's EBM. Each bag, a bootstrap sample,
    boosts the features cyclically in small steps, until the out-of-bag loss stops improving. Pairs
    are then ranked on the residuals, and boosted likewise. The model is the mean of the bags, and
    its plots' bands show their standard deviation. A missing value has an effect of its own.
    """

    name = "additive"
    known_as = ("EBM", "GAM", "GA2M", "ExplainableBoostingClassifier")
    default_for = ("experiments",)
    readable = True
    capabilities = matai.ANY_DATA

    pairs: int = matai.param(
        5,
        "The maximum number of pairwise terms, which are kept only if they reduce the loss.",
        ge=0,
    )
    monotone: dict[str, Literal["increasing", "decreasing"]] = matai.param(
        {},
        "By numeric feature: the direction in which the prediction, or the positive class's "
        "probability, must change with it. These features are excluded from pairs.",
    )
    bags: int = matai.param(12, "The number of bootstrap samples.", ge=2, le=1000)
    iterations: int = matai.param(2000, "The maximum number of passes over the features.", ge=1)
    learning_rate: float = matai.param(0.05, "The shrinkage factor of each step.", gt=0, le=1)
    bins: int = matai.param(
        128, "The maximum number of bins for a numeric feature.", ge=2, le=10_000
    )

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        if self.monotone and len(data.classes) > 2:
            return "supports `monotone` only for two classes or regression"
        return super().find_unsupported_reason(data)

    def get_monotone_features(self) -> tuple[str, ...]:
        return tuple(self.monotone)

    def count_fits(self) -> int:
        return self.bags * self.iterations

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from matai_additive.training import Trainer, scale_learning_rate

        signs = self._resolve_monotone_signs(data)
        learning_rate = scale_learning_rate(self.learning_rate, len(data))
        # Filters were fitted to the out-of-bag rows too, so inner folds then choose when to stop.
        validation = InnerValidation(data)
        pass_counts_by_fold = []
        if validation.refits_filters:
            fold_indices = validation.assign_folds(
                INNER_FOLD_COUNT, matai.derive_seed(seed, "passes")
            )
            for training, held_out in validation.iter_folds(fold_indices):
                trainer = Trainer(
                    training, INNER_BAG_COUNT, self.iterations, learning_rate, seed, held_out
                )
                trainer.fit_model(self.bins, self.pairs, signs)
                pass_counts_by_fold.append(trainer.best_pass_counts)
        pass_counts = [median_high(counts) for counts in zip(*pass_counts_by_fold, strict=True)]
        trainer = Trainer(
            data, self.bags, self.iterations, learning_rate, seed, pass_counts=pass_counts
        )
        return trainer.fit_model(self.bins, self.pairs, signs)

    def _resolve_monotone_signs(self, data: matai.Dataset) -> dict[str, int]:
        """Return the direction, 1 or -1, of the raw score in each feature of `monotone`."""
        numeric_names = [column.name for column in data.attributes if not column.has_labels]
        for name in self.monotone:
            if name not in numeric_names:
                raise matai.DataError(
                    f"`monotone` names {quote_text(name)}, which is not a numeric feature. "
                    f"{suggest_name(name, numeric_names)}"
                )
        # The raw score for two classes is the log-odds of the second.
        increasing_sign = -1 if data.classes and not data.positive else 1
        return {
            name: increasing_sign if direction == "increasing" else -increasing_sign
            for name, direction in self.monotone.items()
        }


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Additive]
