"""Curves from a predicted probability to a calibrated one. Each is an array of two rows."""

import numpy as np

from matai import Floats
from matai.helpers.arrays import Array
from matai.helpers.calibration import apply_sigmoid, fit_platt_scaling

MIN_PROBABILITY = 1e-6


def _compute_log_odds(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def fit_platt(probabilities: Floats, is_positive: Array, weights: Floats) -> Floats:
    """Return `[[slope], [intercept]]`, for the log-odds of `probabilities`."""
    return fit_platt_scaling(_compute_log_odds(probabilities), is_positive, weights).reshape(2, 1)


def apply_platt(curve: Floats, probabilities: Floats) -> Floats:
    """Return `probabilities` calibrated by a `curve` from `fit_platt`."""
    slope, intercept = curve[:, 0]
    return apply_sigmoid(slope * _compute_log_odds(probabilities) + intercept)


def fit_isotonic(probabilities: Floats, is_positive: Array, weights: Floats) -> Floats:
    """Return the x and y of the knots of the isotonic regression of `is_positive`."""
    from scipy.optimize import isotonic_regression

    unique_values, indices = np.unique(probabilities, return_inverse=True)
    total_weights = np.bincount(indices, weights)
    positive_rates = np.bincount(indices, weights * is_positive) / total_weights
    regression = isotonic_regression(positive_rates, weights=total_weights)
    knots = np.union1d(regression.blocks[:-1], regression.blocks[1:] - 1)
    return np.array([unique_values[knots], regression.x[knots]])


def apply_isotonic(curve: Floats, probabilities: Floats) -> Floats:
    """Return `probabilities` calibrated by a `curve` from `fit_isotonic`."""
    return np.asarray(np.interp(probabilities, curve[0], curve[1]))
