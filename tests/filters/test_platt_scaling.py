"""The sigmoid fits that calibrate, svm and the scorecard share."""

import numpy as np
import pytest

from matai.metrics.calibration import apply_sigmoid, fit_platt_scaling, fit_sigmoid

SCORES = np.array([1.0, 5.0])


def test_separable_classes_get_platts_smoothed_targets():
    slope, intercept = fit_platt_scaling(SCORES, np.array([False, True]), np.array([8.0, 2.0]))
    assert apply_sigmoid(slope * SCORES + intercept) == pytest.approx([1 / 10, 3 / 4], abs=1e-6)


def test_slope_is_never_negative():
    slope, _ = fit_platt_scaling(SCORES, np.array([True, False]), np.ones(2))
    assert slope == 0


def test_prior_gradient_cancels_loss_gradient():
    targets = np.array([1.0, 0.0])
    weights = np.array([2.0, 3.0])
    prior_mean = np.array([2.0, 0.0])
    precision = np.array([40.0, 0.1])
    parameters = fit_sigmoid(SCORES, targets, weights, prior_mean, precision)
    residuals = weights * (targets - apply_sigmoid(parameters[0] * SCORES + parameters[1]))
    expected = [residuals @ SCORES, residuals.sum()]
    assert precision * (parameters - prior_mean) == pytest.approx(expected, abs=1e-4)
