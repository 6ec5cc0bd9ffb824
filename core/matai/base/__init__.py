"""Utilities for every layer: errors, warnings, seeds, files, threads and timing."""
