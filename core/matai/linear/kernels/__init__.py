"""Kernels that build a design matrix and fit linear models to it."""
