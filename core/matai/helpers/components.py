"""Helpers for learners that build and fit other components."""

from matai.base.parallel import get_fit_thread_count
from matai.components.component import Component, with_parameter
from matai.components.filter_chain import fit_filters

__all__ = ["Component", "fit_filters", "get_fit_thread_count", "with_parameter"]
