"""The ensemble model, and bootstrap sampling."""

from matai.ensembles.bootstrap import draw_bootstrap_sample
from matai.ensembles.model import Ensemble

__all__ = [
    "Ensemble",
    "draw_bootstrap_sample",
]
