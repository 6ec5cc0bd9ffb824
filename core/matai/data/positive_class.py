"""Inferring the positive class when the user does not specify one."""

from collections.abc import Callable, Sequence

from matai.base.arrays import Floats

POSITIVE_CLASS_NAMES = {"1", "+1", "+", "y", "yes", "t", "true", "pos", "positive"}
NEGATIVE_CLASS_NAMES = {"0", "-1", "-", "n", "no", "f", "false", "neg", "negative"}


def find_minority_class(class_weights: Floats) -> int:
    """Return the index of the smallest nonzero of `class_weights`. Ties go to the last class."""
    present_codes = [code for code, weight in enumerate(class_weights) if weight > 0]
    weight_threshold = min((class_weights[code] for code in present_codes), default=0) * (1 + 1e-9)
    return max(
        (code for code in present_codes if class_weights[code] <= weight_threshold), default=0
    )


def infer_positive_class(classes: Sequence[str], class_weights: Callable[[], Floats]) -> int | None:
    """Return the index of the positive one of two `classes`, or None unless there are two.

    It is "yes" in a pair such as no and yes, and otherwise the minority by `class_weights()`.
    """
    if len(classes) != 2:
        return None
    for code in range(2):
        if (
            classes[code].lower() in POSITIVE_CLASS_NAMES
            and classes[1 - code].lower() in NEGATIVE_CLASS_NAMES
        ):
            return code
    weights = class_weights()
    return find_minority_class(weights) if weights.all() else int(weights[1] == 0)
