"""Platt scaling: mapping scores to probabilities by a fitted sigmoid."""

from matai.metrics.calibration import apply_sigmoid, fit_platt_scaling

__all__ = ["apply_sigmoid", "fit_platt_scaling"]
