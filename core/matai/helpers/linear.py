"""Models whose raw score is a sum of terms, and their link functions."""

from matai.linear.additive import (
    ABSENT_CLASS_RAW_SCORE,
    AdditiveScoreModel,
    apply_link,
    apply_sql_link,
    get_raw_score_names,
)

__all__ = [
    "ABSENT_CLASS_RAW_SCORE",
    "AdditiveScoreModel",
    "apply_link",
    "apply_sql_link",
    "get_raw_score_names",
]
