"""Significance tests and ranks."""
