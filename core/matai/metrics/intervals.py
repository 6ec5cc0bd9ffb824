"""Confidence intervals for metrics."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from matai.base.arrays import Array
from matai.components.evaluator import Evaluator, Predictions, compute_score

JACKKNIFE_BLOCK_COUNT = 20
# The 97.5% quantiles of the normal, and of Student's t at 19 degrees. SciPy is slow to import.
NORMAL_QUANTILE = 1.959964
STUDENT_T_QUANTILE = 2.093024


def compute_jackknife_errors(
    evaluators: Sequence[Evaluator], predictions: Predictions, units: Array
) -> tuple[list[float], float]:
    """Return each evaluator's block-jackknife standard error, and the multiplier for 95%.

    `units` has the independent unit of each row of `predictions`, such as its group.
    """
    distinct, codes = np.unique(units, return_inverse=True)
    block_count = min(JACKKNIFE_BLOCK_COUNT, len(distinct))
    if block_count < 2:
        return [math.nan] * len(evaluators), math.nan
    blocks = np.random.default_rng(0).permutation(len(distinct))[codes] % block_count
    scores = []
    for block in range(block_count):
        remaining = replace(predictions, weights=predictions.weights * (blocks != block))
        scores.append([compute_score(evaluator, remaining) for evaluator in evaluators])
    errors = np.sqrt((block_count - 1) * np.var(scores, axis=0)).tolist()
    if block_count == JACKKNIFE_BLOCK_COUNT:
        return errors, STUDENT_T_QUANTILE
    from scipy.special import stdtrit

    return errors, float(stdtrit(block_count - 1, 0.975))


def compute_wilson_interval(proportion: float, case_count: float) -> tuple[float, float]:
    """Return Wilson's (1927) 95% interval for `proportion` of `case_count` cases."""
    prior = NORMAL_QUANTILE**2 / case_count
    half_width = math.sqrt(prior * max(0.0, proportion * (1 - proportion)) + prior**2 / 4)
    lower = (proportion + prior / 2 - half_width) / (1 + prior)
    upper = (proportion + prior / 2 + half_width) / (1 + prior)
    return max(0.0, lower), min(1.0, upper)
