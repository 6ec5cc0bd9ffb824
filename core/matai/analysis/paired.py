"""The corrected paired t-test of two learners on one dataset's folds."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from matai.base.arrays import Floats

RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class PairedDifference:
    """A mean difference, with Nadeau and Bengio's standard error for overlapping training sets."""

    mean: float
    standard_error: float
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        if self.standard_error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.mean) / self.standard_error))

    def compute_interval(self, alpha: float) -> tuple[float, float]:
        """Return the two-sided confidence interval of the mean at significance level `alpha`."""
        half_width = float(stdtrit(self.degrees_of_freedom, 1 - alpha / 2)) * self.standard_error
        return self.mean - half_width, self.mean + half_width

    def compute_rope_probabilities(self, rope: float) -> tuple[float, float, float]:
        """Return the posterior probabilities of a difference below, within and above ±`rope`.

        This is the correlated Bayesian t-test of Corani and Benavoli (2015).
        """
        if self.standard_error == 0:
            below = float(self.mean < -rope)
            above = float(self.mean > rope)
        else:
            below = float(stdtr(self.degrees_of_freedom, (-rope - self.mean) / self.standard_error))
            above = float(stdtr(self.degrees_of_freedom, (self.mean - rope) / self.standard_error))
        return below, max(0.0, 1 - below - above), above


def compute_paired_difference(
    scores: Floats, baseline: Floats, test_train_ratio: float
) -> PairedDifference | None:
    """Return `scores` minus `baseline` over the folds where both are defined.

    `test_train_ratio` is test rows over training rows. Returns None for fewer than two folds.
    """
    is_defined = ~np.isnan(scores - baseline)
    if is_defined.sum() < 2:
        return None
    differences = scores[is_defined] - baseline[is_defined]
    differences[np.abs(differences) <= RELATIVE_TOLERANCE * np.abs(baseline[is_defined])] = 0
    standard_error = math.sqrt((1 / len(differences) + test_train_ratio) * differences.var(ddof=1))
    return PairedDifference(float(differences.mean()), standard_error, len(differences) - 1)
