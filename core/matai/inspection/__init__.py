"""Permutation importance, partial dependence and explanations of predictions."""
