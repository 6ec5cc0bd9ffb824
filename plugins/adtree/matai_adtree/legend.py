"""How an alternating tree's printed totals become its decision, under any decision rule."""

import math

import numpy as np

from matai import Floats
from matai.helpers.arrays import Array
from matai.helpers.formatting import format_rounded
from matai.helpers.linear import apply_link
from matai.helpers.models import get_raw_score_sign, has_decision_rule
from matai_adtree.nodes import AlternatingNodes

# Beyond these totals, a probability is within rounding of 0 or 1.
MAX_RAW_SCORE = 40.0
GRID_SIZE = 2001
BISECTION_STEPS = 50
ZERO_TOLERANCE = 1e-9


def get_positive_class_index(tree: AlternatingNodes) -> int:
    """Return the index of the class, of two, that a larger printed total favours."""
    return 1 if get_raw_score_sign(tree) > 0 else 0


def _is_predicted_positive(tree: AlternatingNodes, totals: Floats) -> Array:
    scores = apply_link(get_raw_score_sign(tree) * totals[:, None], tree.schema)
    return np.asarray(tree.compute_decisions(scores) == get_positive_class_index(tree))


def find_decision_threshold(tree: AlternatingNodes) -> float | None:
    """Return the total above which the favoured class of two is predicted.

    It is infinite if every total gives one class, and None if no single threshold decides.
    """
    totals = np.linspace(-MAX_RAW_SCORE, MAX_RAW_SCORE, GRID_SIZE)
    is_favoured = _is_predicted_positive(tree, totals)
    changes = np.flatnonzero(is_favoured[1:] != is_favoured[:-1])
    if not len(changes):
        return -math.inf if is_favoured[0] else math.inf
    if len(changes) > 1 or is_favoured[0]:
        return None
    lower = float(totals[changes[0]])
    upper = float(totals[changes[0] + 1])
    for _ in range(BISECTION_STEPS):
        middle = (lower + upper) / 2
        if _is_predicted_positive(tree, np.array([middle]))[0]:
            upper = middle
        else:
            lower = middle
    if abs(lower) > ZERO_TOLERANCE:
        return lower
    return -ZERO_TOLERANCE if _is_predicted_positive(tree, np.zeros(1))[0] else 0.0


def format_legend(tree: AlternatingNodes, threshold: float | None) -> str:
    """Return the sentences that say which class the totals mean."""
    has_single_total = len(tree.root) < len(tree.classes)
    columns = f"Scores are for {', '.join(tree.classes)}."
    if not has_single_total and not has_decision_rule(tree):
        return f"{columns} The largest total wins."
    favoured_index = get_positive_class_index(tree)
    if threshold is None:
        if has_single_total:
            return f"The total is the log-odds of {tree.classes[favoured_index]}."
        return f"{columns} The softmax of the totals gives the tree's probabilities."
    favoured = tree.classes[favoured_index]
    other = tree.classes[1 - favoured_index]
    if math.isinf(threshold):
        legend = f"Every total means {favoured if threshold < 0 else other}."
    else:
        legend = f"A total above {format_rounded(threshold)} means {favoured}; otherwise {other}."
    if threshold == -ZERO_TOLERANCE:
        legend += f" A total of exactly 0 is a tie, which goes to {favoured}."
    if has_single_total:
        return legend
    return f"{columns} Subtract the total for {other} from that for {favoured}. {legend}"
