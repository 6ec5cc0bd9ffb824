"""Platt scaling (Platt, 1999): fitting a sigmoid that maps scores to probabilities."""

import numpy as np

from matai.base.arrays import Array, Floats

# Scores with a smaller standard deviation are constant, and get a slope of 0.
MIN_SCORE_STD = 1e-9
_NO_PRIOR = np.zeros(2)


def apply_sigmoid(log_odds: Floats) -> Floats:
    """Return the probabilities for `log_odds`, without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def fit_sigmoid(
    scores: Floats,
    targets: Floats,
    weights: Floats,
    prior_mean: Floats = _NO_PRIOR,
    prior_precision: Floats = _NO_PRIOR,
) -> Floats:
    """Return the slope and intercept that map `scores` to the log-odds of `targets`.

    They minimise the log loss, weighted by `weights`, under a Gaussian prior with `prior_mean` and
    the diagonal `prior_precision`. The slope is not negative: on out-of-fold scores, a negative
    slope would only reflect that held-out rows are missing from their fold's class prior.
    """
    from scipy.optimize import minimize

    total_weight = weights.sum()
    fractions = weights / total_weight
    precision = prior_precision / total_weight

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        log_odds = parameters[0] * scores + parameters[1]
        softplus = np.logaddexp(0, log_odds)
        residuals = fractions * (np.exp(log_odds - softplus) - targets)
        loss = (fractions * (softplus - targets * log_odds)).sum()
        gradient = np.array([(residuals * scores).sum(), residuals.sum()])
        shift = parameters - prior_mean
        return loss + (precision * shift) @ shift / 2, gradient + precision * shift

    bounds = [(0, None), (None, None)]
    return np.asarray(minimize(compute_loss, prior_mean, jac=True, bounds=bounds, tol=1e-12).x)


def _compute_smoothing(class_weights: Floats) -> Floats:
    """Return Platt's label smoothing, which keeps the slope finite for separable classes."""
    return 1 / (class_weights + 2)


def fit_platt_scaling(scores: Floats, is_positive: Array, weights: Floats) -> Floats:
    """Return the slope and intercept that map `scores` to the log-odds of `is_positive`.

    Each row counts by its entry in `weights`. Without a positive row, the intercept is -inf.
    """
    if not is_positive.any():
        return np.array([0.0, -np.inf])
    class_weights = np.array([weights[~is_positive].sum(), weights[is_positive].sum()])
    smoothing = _compute_smoothing(class_weights)
    targets = np.where(is_positive, 1 - smoothing[1], smoothing[0])
    fractions = weights / weights.sum()
    mean = (fractions * scores).sum()
    std = np.sqrt((fractions * (scores - mean) ** 2).sum())
    scale = std if std > MIN_SCORE_STD else np.inf
    slope, intercept = fit_sigmoid((scores - mean) / scale, targets, weights)
    return np.array([slope / scale, intercept - slope * mean / scale])
