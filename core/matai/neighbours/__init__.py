"""Exact nearest-neighbour search, for dense and sparse rows."""
